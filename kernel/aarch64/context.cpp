#include "aarch64/context.hpp"

#include "aarch64/registers.hpp"
#include "arch.hpp"
#include "memory.hpp"
#include "platform.hpp"
#include "random.hpp"

extern "C" void save_vectors(void* area);
extern "C" void load_vectors(const void* area);

namespace ternmq::kernel::arch {
namespace {

void resume(Frame& frame, const Context& context) {
  context.space->enter();
  frame = context.frame;
  load_vectors(&context.vectors);
  TERNMQ_WRITE(tpidr_el0, context.thread_header);
  if (processor::has(platform.machine, processor::Capability::signed_returns)) {
    TERNMQ_WRITE(s3_0_c2_c1_0, context.return_key[0]);  // APIAKey.
    TERNMQ_WRITE(s3_0_c2_c1_1, context.return_key[1]);
  }
}

}  // namespace

void reset_thread(Context& context, Frame* frame, const NewThread& thread) {
  context = {.frame = {.x = {thread.argument}, .stack = thread.stack_top, .instruction = thread.function},
             .thread_header = thread.header,
             .space = &thread.space,
             .return_key = {draw_random(), draw_random()}};
  if (frame != nullptr) {
    resume(*frame, context);
  }
}

Context& make_context(const NewThread& thread) {
  static_assert(sizeof(Context) <= abi::page_bytes);
  Context& context = *processor::at_address<Context>(memory::take(abi::page_bytes));
  reset_thread(context, nullptr, thread);
  return context;
}

void switch_thread(Frame& frame, Context* from, Context& to) {
  if (from != nullptr) {
    from->frame = frame;
    save_vectors(&from->vectors);
  }
  resume(frame, to);
}

// System calls are cheap on aarch64, so there are no fast paths. There are no I/O ports either.
void allow_fast_paths(bool /*allows*/) {}
void grant_ports(std::uint16_t /*first*/, std::uint32_t /*count*/) {}

}  // namespace ternmq::kernel::arch
