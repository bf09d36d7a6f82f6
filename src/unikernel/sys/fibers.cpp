#include "unikernel/sys/fibers.hpp"

#include <algorithm>

#include "base/assert.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {
namespace {

constexpr std::size_t stack_words = (128 << 10) / sizeof(std::uintptr_t);

}  // namespace

void Fibers::add(std::function<void()> body) {
  Fiber& fiber =
      *fibers_.emplace_back(std::make_unique<Fiber>(Fiber{std::move(body), std::vector<std::uintptr_t>(stack_words)}));
  fiber.stack_pointer =
      processor::prepare_stack(fiber.stack, [](void* it) { static_cast<Fiber*>(it)->body(); }, &fiber);
}

bool Fibers::wait_until(const Condition& holds, RunTime deadline) {
  while (!holds()) {
    if (kernel::run_time() >= deadline) {
      return holds();
    }
    if (running_ == nullptr) {
      kernel::sleep_until(deadline);
    } else {
      running_->awaits = &holds;
      running_->deadline = deadline;
      processor::switch_stacks(&running_->stack_pointer, shards_stack_pointer_);
    }
  }
  return true;
}

void Fibers::yield() {
  running_->awaits = nullptr;
  running_->deadline = {};
  processor::switch_stacks(&running_->stack_pointer, shards_stack_pointer_);
}

bool Fibers::run_ready(RunTime now) {
  bool has_run = false;
  for (const std::unique_ptr<Fiber>& fiber : fibers_) {
    if (fiber->deadline <= now || (*fiber->awaits)()) {
      running_ = fiber.get();
      processor::switch_stacks(&shards_stack_pointer_, fiber->stack_pointer);
      running_ = nullptr;
      TERNMQ_ASSERT(fiber->stack.front() == 0);  // There is no guard page.
      has_run = true;
    }
  }
  return has_run;
}

bool Fibers::has_ready() const {
  return std::ranges::any_of(fibers_, [](const auto& it) { return it->awaits == nullptr || (*it->awaits)(); });
}

RunTime Fibers::next_deadline() const {
  RunTime next = never;
  for (const std::unique_ptr<Fiber>& fiber : fibers_) {
    next = std::min(next, fiber->deadline);
  }
  return next;
}

}  // namespace ternmq::unikernel
