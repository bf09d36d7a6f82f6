// Decides how long a shard keeps polling after its last work, before it sleeps.
#pragma once
#include <algorithm>
#include <utility>

#include "base/time.hpp"

namespace ternmq::unikernel {

// Polling helps only if the next work comes sooner than a sleep would take. So the window grows after a short sleep,
// and shrinks after a long one: an idle machine does not poll at all.
// If the host runs the network card on this vCPU's own CPU, polling only delays the work. So it is given up for a while
// when even the longest window finds nothing.
class PollWindow {
 public:
  void on_work(RunTime now) {
    last_work_ = now;
    has_helped_ |= std::exchange(is_polling_, false);
  }
  void on_polled() { is_polling_ = true; }
  [[nodiscard]] bool has_ended(RunTime now) const { return now - last_work_ >= length_; }

  void on_woken(RunTime now) {
    if (sleeps_to_skip_ != 0) {
      --sleeps_to_skip_;
    } else if (length_ == longest && !has_helped_) {
      length_ = {};
      sleeps_to_skip_ = skipped_sleeps;
    } else {
      length_ = now - last_work_ <= short_gap ? std::clamp(2 * length_, shortest, longest) : length_ / 4;
    }
    is_polling_ = has_helped_ = false;
  }

 private:
  static constexpr unsigned skipped_sleeps = 256;
  static constexpr Duration shortest = std::chrono::microseconds{10};
  static constexpr Duration longest = std::chrono::microseconds{200};
  static constexpr Duration short_gap = 2 * longest;

  RunTime last_work_;
  Duration length_{};
  unsigned sleeps_to_skip_ = 0;
  bool is_polling_ = false;
  bool has_helped_ = false;  // Polling has found work since the last sleep.
};

}  // namespace ternmq::unikernel
