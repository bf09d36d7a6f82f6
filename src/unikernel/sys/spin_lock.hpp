// A lock for work of a few instructions. Each CPU has one thread of a program, so there is none to yield to.
#pragma once
#include <atomic>

#include "unikernel/sys/processor.hpp"

namespace ternmq {

// The state of one spin-wait for another CPU.
class Spinner {
 public:
  // What to do when the wait is so long that the host has probably stopped that CPU.
  static inline void (*on_long_wait)() = nullptr;

  void spin() {
    processor::relax();
    if (++spins_ % 4096 == 0 && on_long_wait != nullptr) {
      on_long_wait();
    }
  }

 private:
  unsigned spins_ = 0;
};

class SpinLock {
 public:
  [[nodiscard]] bool try_lock() { return !is_held_.exchange(true, std::memory_order_acquire); }

  void lock() {
    for (Spinner spinner; !try_lock();) {
      while (is_held_.load(std::memory_order_relaxed)) {
        spinner.spin();
      }
    }
  }

  void unlock() { is_held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> is_held_ = false;
};

}  // namespace ternmq
