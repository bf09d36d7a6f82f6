// Runs a password hash on a fiber, for one time slice in each turn of its shard.
#pragma once
#include <functional>
#include <optional>

#include "unikernel/sys/fibers.hpp"

namespace ternmq::unikernel {

// There is no preemption, and the hash libraries cannot pause. So the linker wraps a function in each one's inner loop
// to call `checkpoint`, and the heap calls it while it checks or clears a large block.
class SlicedJob : Pinned {
 public:
  void start(const std::function<void()>& job);
  [[nodiscard]] bool is_running() const { return job_ != nullptr; }
  void run_slice();

  // Ends the slice if this CPU is in one and its time is up. The caller must hold no lock.
  static void checkpoint();

 private:
  std::function<void()> job_;
  std::optional<Fibers> fiber_;
  RunTime slice_ends_at_;
};

}  // namespace ternmq::unikernel
