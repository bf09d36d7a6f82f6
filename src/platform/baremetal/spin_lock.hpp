// A lock for work of a few instructions. Each CPU has one thread of a program, so there is none to yield to.
#pragma once
#include <atomic>

#include "platform/baremetal/processor.hpp"

namespace ternmq {

class SpinLock {
 public:
  [[nodiscard]] bool try_lock() { return !is_held_.exchange(true, std::memory_order_acquire); }

  void lock() {
    while (!try_lock()) {
      while (is_held_.load(std::memory_order_relaxed)) {
        processor::relax();
      }
    }
  }

  void unlock() { is_held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> is_held_ = false;
};

}  // namespace ternmq
