// Lets blocking code share a CPU with its shard: each fiber has its own stack, and yields when it would wait.
#pragma once
#include <functional>
#include <memory>
#include <vector>

#include "base/pinned.hpp"
#include "base/time.hpp"

namespace ternmq::unikernel {

// Used by only one CPU.
class Fibers : Pinned {
 public:
  using Condition = std::function<bool()>;

  // The body must not return. It starts at the next `run_ready`.
  void add(std::function<void()> body);

  // False if the deadline comes first. Whatever makes the condition true must also wake this CPU; the condition itself
  // may request an interrupt for that. Outside a fiber, as at boot, the CPU sleeps instead.
  bool wait_until(const Condition& holds, RunTime deadline);
  // Lets the shard and the other fibers have a turn.
  void yield();

  // Runs each ready fiber until it waits again. Returns whether any ran.
  bool run_ready(RunTime now);
  [[nodiscard]] bool has_ready() const;
  [[nodiscard]] RunTime next_deadline() const;

 private:
  struct Fiber {
    std::function<void()> body;
    std::vector<std::uintptr_t> stack;
    void* stack_pointer = nullptr;
    const Condition* awaits = nullptr;
    RunTime deadline;
  };

  std::vector<std::unique_ptr<Fiber>> fibers_;
  Fiber* running_ = nullptr;
  void* shards_stack_pointer_ = nullptr;
};

}  // namespace ternmq::unikernel
