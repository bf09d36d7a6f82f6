// Switches stacks for fibers, following Arm's procedure call standard.
#include "unikernel/sys/processor.hpp"

// A new stack returns into start_on_stack, with its function and argument in two of the saved registers.
asm(R"(
        .text
        .globl switch_stacks, start_on_stack
        .hidden switch_stacks, start_on_stack
        .macro each_saved_pair operation
        \operation x19, x20, [sp]; \operation x21, x22, [sp, #16]; \operation x23, x24, [sp, #32]
        \operation x25, x26, [sp, #48]; \operation x27, x28, [sp, #64]; \operation x29, x30, [sp, #80]
        \operation d8, d9, [sp, #96]; \operation d10, d11, [sp, #112]; \operation d12, d13, [sp, #128]
        \operation d14, d15, [sp, #144]
        .endm
switch_stacks:
        sub sp, sp, #160
        each_saved_pair stp
        mov x2, sp
        str x2, [x0]
        mov sp, x1
        each_saved_pair ldp
        add sp, sp, #160
        ret
start_on_stack:
        mov x0, x20
        blr x19
        brk #0
)");

extern "C" void start_on_stack();

namespace ternmq::processor {

void* prepare_stack(std::span<std::uintptr_t> stack, void (*function)(void*), void* argument) {
  const std::span<std::uintptr_t> saved = stack.last(20);
  saved[0] = reinterpret_cast<std::uintptr_t>(function);
  saved[1] = address_of(argument);
  saved[11] = reinterpret_cast<std::uintptr_t>(start_on_stack);
  return saved.data();
}

}  // namespace ternmq::processor
