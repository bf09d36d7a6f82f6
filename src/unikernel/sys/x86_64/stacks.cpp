// Switches stacks for fibers, following the System V calling convention.
#include "unikernel/sys/processor.hpp"

// A new stack returns into start_on_stack, with its function and argument in two of the saved registers.
asm(R"(
        .text
        .globl switch_stacks, start_on_stack
        .hidden switch_stacks, start_on_stack
switch_stacks:
        push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
        mov %rsp, (%rdi)
        mov %rsi, %rsp
        pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
        ret
start_on_stack:
        mov %r14, %rdi
        call *%r15
        ud2
)");

extern "C" void start_on_stack();

namespace ternmq::processor {

void* prepare_stack(std::span<std::uintptr_t> stack, void (*function)(void*), void* argument) {
  const std::span<std::uintptr_t> saved = stack.last(7);
  saved[0] = reinterpret_cast<std::uintptr_t>(function);
  saved[1] = address_of(argument);
  saved[6] = reinterpret_cast<std::uintptr_t>(start_on_stack);
  return saved.data();
}

}  // namespace ternmq::processor
