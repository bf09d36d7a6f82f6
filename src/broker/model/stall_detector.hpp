// Notices that the shard has not run for a while, so that no client is timed out because of the stall.
#pragma once
#include <algorithm>
#include <utility>

#include "base/time.hpp"

namespace ternmq::broker {

class StallDetector {
 public:
  void expect_turn_by(RunTime due) { due_ = due; }

  // Returns how long the shard was stopped, or zero.
  Duration begin_turn(RunTime now) {
    const RunTime last = std::exchange(last_turn_, now);
    if (now - last < stall_threshold) [[likely]] {
      return {};
    }
    const Duration late = now - std::clamp(due_, last, now);
    if (late >= stall_threshold) {
      began_ = now - late;
      ended_ = now;
      // A peer whose packets were lost meanwhile waits about as long again before it repeats them.
      grace_ends_at_ = now + std::min(now - last + stall_threshold, grace_max);
      return late;
    }
    // A stall during a long sleep cannot be told from the sleep, so allow a short grace period unless the turn comes
    // exactly on time.
    if (due_ > now || late > std::chrono::milliseconds{1}) {
      grace_ends_at_ = std::max(grace_ends_at_, now + catching_up);
    }
    return {};
  }

  // The end of the grace period. Until then, packets that arrived in time may still be unread.
  [[nodiscard]] RunTime grace_ends_at() const { return grace_ends_at_; }
  [[nodiscard]] bool is_in_grace_period(RunTime now) const { return now < grace_ends_at_; }
  // How much of the latest stall came after `time`.
  [[nodiscard]] Duration lost_since(RunTime time) const { return ended_ - std::clamp(time, began_, ended_); }

 private:
  // The unikernel lets the broker's timers be 250 ms late.
  static constexpr Duration stall_threshold = std::chrono::milliseconds{400};
  static constexpr Duration catching_up = std::chrono::milliseconds{100};
  static constexpr Duration grace_max = std::chrono::seconds{30};

  RunTime last_turn_;
  RunTime due_ = never;
  RunTime began_;
  RunTime ended_;
  RunTime grace_ends_at_;
};

}  // namespace ternmq::broker
