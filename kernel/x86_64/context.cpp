// A host that emulates ring 0 cannot run XSAVE there. So a thread switch swaps the vector registers in ring 3, with
// interrupts masked, in an address space that maps only the contexts and the swapping code.
#include "x86_64/context.hpp"

#include <utility>

#include "arch.hpp"
#include "memory.hpp"
#include "unikernel/sys/processor.hpp"
#include "x86_64/cpu.hpp"
#include "x86_64/registers.hpp"

extern "C" const char swap_by_xsave, swap_by_fxsave;

namespace ternmq::kernel::arch {
namespace {

using processor::address_of;

constexpr std::uint64_t interrupts_masked = 0x002;
constexpr std::uint64_t interrupts_enabled = 0x202;

constinit std::optional<AddressSpace> swapping_space;
std::array<Context*, abi::cpus_max> arriving;

std::uintptr_t while_swapping(const void* physical) { return (std::uintptr_t{2} << 39) + address_of(physical); }

void map_for_swapping(const void* page, Access access) {
  swapping_space->map(while_swapping(page), address_of(page), abi::page_bytes, access);
}

void resume(Frame& frame, const Context& context) {
  context.space->enter();
  frame = context.frame;
  write_msr(Msr::fs_base, context.thread_header);
  open_granted_ports(context.may_use_ports);
}

}  // namespace

void reset_thread(Context& context, Frame* frame, const NewThread& thread) {
  context.frame = {.rdi = thread.argument,
                   .rip = thread.function,
                   .cs = program_code,
                   .rflags = interrupts_enabled,
                   .rsp = thread.stack_top - 8,  // As after a call.
                   .ss = program_data};
  if (frame != nullptr) {
    resume(*frame, context);
  }
}

Context& make_context(const NewThread& thread) {
  static_assert(sizeof(Context) <= abi::page_bytes);
  Context& context = *processor::at_address<Context>(memory::take_cleared(abi::page_bytes));
  reset_thread(context, nullptr, thread);
  context.thread_header = thread.header;
  context.space = &thread.space;
  context.may_use_ports = thread.program == abi::Program::broker;
  // The x87 and SSE control words, with every exception masked.
  context.vectors[0] = 0x7F;
  context.vectors[1] = 0x03;
  context.vectors[24] = 0x80;
  context.vectors[25] = 0x1F;

  if (!swapping_space) {
    swapping_space = AddressSpace::for_program();
    map_for_swapping(&swap_by_xsave, Access::execute);
  }
  map_for_swapping(&context, Access::write);
  return context;
}

void switch_thread(Frame& frame, Context* from, Context& to) {
  if (from == nullptr) {
    resume(frame, to);
    return;
  }
  from->frame = frame;
  arriving[this_cpu()] = &to;
  swapping_space->enter();
  frame.rip = while_swapping(has_xsave() ? &swap_by_xsave : &swap_by_fxsave);
  frame.rflags = interrupts_masked;
  frame.rdi = while_swapping(&from->vectors);
  frame.rsi = while_swapping(&to.vectors);
  frame.rax = up_to_avx512;
  frame.rdx = 0;
}

bool finish_switch(Frame& frame) {
  const Context* const context = std::exchange(arriving[this_cpu()], nullptr);
  if (context != nullptr) {
    resume(frame, *context);
  }
  return context != nullptr;
}

}  // namespace ternmq::kernel::arch
