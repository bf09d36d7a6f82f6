// Decides how long a shard keeps polling after its last work, before it sleeps.
#pragma once
#include <algorithm>

#include "base/time.hpp"

namespace ternmq::unikernel {

// Polling helps only if the next work comes sooner than a sleep would take. So the window grows after a short sleep,
// and shrinks after a long one: an idle machine does not poll at all.
class PollWindow {
 public:
  void on_work(RunTime now) { last_work_ = now; }
  [[nodiscard]] bool has_ended(RunTime now) const { return now - last_work_ >= length_; }

  void on_woken(RunTime now) {
    length_ = now - last_work_ <= short_gap ? std::clamp(2 * length_, shortest, longest) : length_ / 4;
  }

 private:
  static constexpr Duration shortest = std::chrono::microseconds{10};
  static constexpr Duration longest = std::chrono::microseconds{200};
  static constexpr Duration short_gap = 2 * longest;

  RunTime last_work_;
  Duration length_{};
};

}  // namespace ternmq::unikernel
