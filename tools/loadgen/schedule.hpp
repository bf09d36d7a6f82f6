// Tells one loop's publishers when to send, at a fixed rate.
#pragma once
#include <algorithm>
#include <random>

#include "loadgen/publisher.hpp"

namespace ternmq::load {

class Schedule : Pinned {
 public:
  explicit Schedule(Loop& loop) : loop_(loop) {}

  void add(Publisher& publisher) { slots_.push_back({&publisher}); }

  // Call after the last `add`. Without a seed the publishers take turns at even intervals, in their order.
  void place(std::optional<std::uint32_t> seed) {
    std::mt19937 random(seed.value_or(0));
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      slots_[i].offset = seed ? std::uniform_real_distribution<>()(random)
                              : static_cast<double>(i) / static_cast<double>(slots_.size());
    }
    std::ranges::sort(slots_, {}, &Slot::offset);
  }

  // Each publisher sends once in every period of `times`, until `end`.
  void begin(const SendTimes& times, Clock::time_point end) {
    if (slots_.empty()) {
      return;
    }
    times_ = times;
    end_ = end;
    given_ = 0;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      slots_[i].publisher->begin({due(i), times.period});
    }
    tick(++phase_);
  }

  void finish() {
    if (!slots_.empty()) {
      give_slots();
    }
    ++phase_;
  }

 private:
  struct Slot {
    Publisher* publisher;
    double offset = 0;  // As a share of the period.
  };

  // Slots are numbered on through the periods.
  [[nodiscard]] Clock::time_point due(std::uint64_t slot) const {
    return times_.due(slot / slots_.size()) +
           std::chrono::duration_cast<Clock::duration>(times_.period * slots_[slot % slots_.size()].offset);
  }

  [[nodiscard]] std::uint64_t slots_due_by(Clock::time_point time) const {
    const double periods = (time - times_.first) / times_.period;
    if (periods < 0) {
      return 0;
    }
    const auto whole = static_cast<std::uint64_t>(periods);
    const auto next = std::ranges::upper_bound(slots_, periods - static_cast<double>(whole), {}, &Slot::offset);
    return whole * slots_.size() + (next - slots_.begin());
  }

  void give_slots() {
    const std::uint64_t end = std::max(given_, slots_due_by(std::min(Clock::now(), end_ - Clock::duration{1})));
    const std::size_t count = slots_.size();
    for (std::uint64_t slot = std::max(given_, end - std::min(end, count)); slot < end; ++slot) {
      slots_[slot % count].publisher->allow(slot / count + 1);
    }
    given_ = end;
  }

  void tick(std::uint32_t phase) {
    if (phase != phase_) {
      return;
    }
    give_slots();
    if (due(given_) < end_ && Clock::now() < end_) {
      loop_.call_at(due(given_), [this, phase] { tick(phase); });
    }
  }

  Loop& loop_;
  std::vector<Slot> slots_;
  SendTimes times_;
  Clock::time_point end_;
  std::uint64_t given_ = 0;
  std::uint32_t phase_ = 0;  // Lets `tick` ignore timers left over from an earlier phase.
};

}  // namespace ternmq::load
