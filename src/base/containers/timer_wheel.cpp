#include "base/containers/timer_wheel.hpp"

#include <algorithm>
#include <bit>

namespace ternmq {

using std::chrono::milliseconds;

void TimerWheel::set(Timer& timer, RunTime due) {
  timer.cancel_timer();
  if (due != never) {
    const auto due_ms = static_cast<std::uint64_t>(std::chrono::ceil<milliseconds>(due.time_since_epoch()).count());
    timer.due_ms_ = std::max(due_ms, now_ms_);
    place(timer);
  }
}

RunTime TimerWheel::next_deadline() const {
  const Position first = first_used(true);
  return first.level == levels ? never : RunTime{milliseconds{first.start_ms}};
}

// A timer sits on the level of the highest digit in which its time differs from the wheel's.
void TimerWheel::place(Timer& timer) {
  const auto level = static_cast<unsigned>(std::bit_width((timer.due_ms_ ^ now_ms_) | 1) - 1) / slot_bits;
  const auto slot = (timer.due_ms_ >> (level * slot_bits)) % slots;
  Timer*& head = heads_[level][slot];
  timer.next_ = head;
  timer.link_ = &head;
  if (head != nullptr) {
    head->link_ = &timer.next_;
  }
  head = &timer;
  used_[level] |= std::uint64_t{1} << slot;
  used_levels_ |= 1U << level;
}

TimerWheel::Position TimerWheel::first_used(bool skips_empty) const {
  for (unsigned rest = used_levels_; rest != 0; rest &= rest - 1) {
    const auto level = static_cast<unsigned>(std::countr_zero(rest));
    for (std::uint64_t used = used_[level]; used != 0; used &= used - 1) {
      const auto slot = static_cast<unsigned>(std::countr_zero(used));
      if (skips_empty && heads_[level][slot] == nullptr) {
        continue;
      }
      const unsigned shift = level * slot_bits;
      const std::uint64_t higher_digits = now_ms_ >> (shift + slot_bits) << slot_bits;
      return {level, slot, (higher_digits | slot) << shift};
    }
  }
  return {levels, 0, UINT64_MAX};
}

Timer* TimerWheel::pop_due(RunTime now) {
  const auto now_ms = static_cast<std::uint64_t>(std::chrono::floor<milliseconds>(now.time_since_epoch()).count());
  for (Position first = first_used(false); first.start_ms <= now_ms; first = first_used(false)) {
    now_ms_ = first.start_ms;
    while (Timer* const timer = heads_[first.level][first.slot]) {
      timer->cancel_timer();
      if (first.level == 0) {
        return timer;
      }
      place(*timer);
    }
    used_[first.level] &= ~(std::uint64_t{1} << first.slot);
    used_levels_ &= ~((used_[first.level] == 0 ? 1U : 0U) << first.level);
  }
  now_ms_ = std::max(now_ms_, now_ms);
  return nullptr;
}

}  // namespace ternmq
