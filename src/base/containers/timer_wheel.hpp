// Timers that cost constant time to set and cancel, and nothing while none is due.
#pragma once
#include <array>
#include <cstdint>

#include "base/pinned.hpp"
#include "base/time.hpp"

namespace ternmq {

// The object that is to be woken derives from this. Destroying it cancels the timer.
class Timer : Pinned {
 public:
  ~Timer() { cancel_timer(); }

  void cancel_timer() {
    if (link_ != nullptr) {
      *link_ = next_;
      if (next_ != nullptr) {
        next_->link_ = link_;
      }
      link_ = nullptr;
    }
  }

 private:
  friend class TimerWheel;
  Timer* next_ = nullptr;
  Timer** link_ = nullptr;
  std::uint64_t due_ms_ = 0;
};

// A timer fires up to a millisecond late, and never early. The wheel must outlive its timers.
class TimerWheel : Pinned {
 public:
  // Replaces the timer's earlier setting. `never` cancels it.
  void set(Timer& timer, RunTime due);

  // When to call `expire` next. It can be sooner than the first timer.
  [[nodiscard]] RunTime next_deadline() const;

  // Fires a bounded number of timers, since a whole fleet's sessions can expire at once. If more are due, the next
  // deadline is now.
  template <typename Owner, typename Fire>
  void expire(RunTime now, Fire fire) {
    for (unsigned count = 0; count < fired_in_call_max; ++count) {
      Timer* const timer = pop_due(now);
      if (timer == nullptr) {
        return;
      }
      fire(static_cast<Owner&>(*timer));
    }
  }

 private:
  static constexpr unsigned fired_in_call_max = 4096;
  static constexpr unsigned slot_bits = 6;
  static constexpr unsigned slots = 1U << slot_bits;
  static constexpr unsigned levels = 8;  // 48 bits of milliseconds cover every RunTime.

  struct Position {
    unsigned level;
    unsigned slot;
    std::uint64_t start_ms;
  };

  void place(Timer& timer);
  [[nodiscard]] Position first_used(bool skips_empty) const;
  Timer* pop_due(RunTime now);

  std::array<std::array<Timer*, slots>, levels> heads_{};
  std::array<std::uint64_t, levels> used_{};  // May overstate: a cancelled timer leaves its bit set.
  std::uint64_t now_ms_ = 0;
  unsigned used_levels_ = 0;  // A bit for each level whose `used_` is not 0. Every turn asks several empty wheels.
};

}  // namespace ternmq
