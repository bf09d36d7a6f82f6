// Decides when a loop should sleep briefly to let input accumulate, like a NIC's interrupt coalescing. It pauses only
// while that costs no throughput, so request-response clients are not slowed.
#pragma once
#include <algorithm>
#include <cstddef>

#include "base/time.hpp"

namespace ternmq::host {

class WakeCoalescer {
 public:
  // Zero switches it off.
  explicit WakeCoalescer(Duration its_pause) : pause(its_pause) {}

  // After each turn, with what the turn received. If true, the next turn is to begin after `pause`.
  [[nodiscard]] bool wants_pause(RunTime now, std::size_t received_bytes) {
    return pauses_ == 0 ? watch(now, received_bytes) : judge_pause(now, received_bytes);
  }

  const Duration pause;

 private:
  static constexpr unsigned watched_turns_min = 32;
  // While trial pauses keep failing, fewer than one turn in 2,000 is delayed by one.
  static constexpr unsigned watched_turns_max = 2048;
  // The rate without pauses is measured again after this many.
  static constexpr unsigned pauses_max = 256;
  static constexpr unsigned pauses_of_a_success = 4;
  static constexpr double rate_share_min = 0.85;
  // Bytes received above the needed rate may offset at most this many pauses without input.
  static constexpr double surplus_pauses_max = 8;

  bool watch(RunTime now, std::size_t received_bytes) {
    bytes_ += static_cast<double>(received_bytes);
    if (received_bytes == 0 || ++turns_ < watched_turns_) {
      return false;
    }
    const Duration elapsed = std::max(now - since_, Duration{1});
    needed_bytes_per_tick_ = rate_share_min * bytes_ / static_cast<double>(elapsed.count());
    // A pause is worth trying if it would replace three turns.
    pauses_ = 3 * elapsed <= pause * turns_ ? 1 : 0;
    restart(now);
    return pauses_ != 0;
  }

  bool judge_pause(RunTime now, std::size_t received_bytes) {
    bytes_ += static_cast<double>(received_bytes) - needed_bytes_in(now - since_);
    bytes_ = std::min(bytes_, surplus_pauses_max * needed_bytes_in(pause));
    since_ = now;
    if (bytes_ >= 0 && pauses_ < pauses_max) {
      ++pauses_;
      return true;
    }
    watched_turns_ =
        pauses_ >= pauses_of_a_success ? watched_turns_min : std::min(2 * watched_turns_, watched_turns_max);
    pauses_ = 0;
    restart(now);
    return false;
  }

  [[nodiscard]] double needed_bytes_in(Duration time) const {
    return needed_bytes_per_tick_ * static_cast<double>(time.count());
  }

  void restart(RunTime now) {
    since_ = now;
    bytes_ = 0;
    turns_ = 0;
  }

  RunTime since_;
  double bytes_ = 0;  // While measuring, all bytes received. While pausing, the surplus over the needed rate.
  double needed_bytes_per_tick_ = 0;
  unsigned turns_ = 0;
  unsigned watched_turns_ = watched_turns_min;
  unsigned pauses_ = 0;
};

}  // namespace ternmq::host
