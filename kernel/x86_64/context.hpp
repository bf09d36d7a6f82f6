// The saved registers of a thread that is not running.
#pragma once
#include <array>
#include <cstdint>

namespace ternmq::kernel::arch {

// In the order in which entry.S and the processor push them.
struct Frame {
  std::uint64_t r15, r14, r13, r12, rbp, rbx;
  std::uint64_t r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax;
  std::uint64_t vector, error;
  std::uint64_t rip, cs, rflags, rsp, ss;
};

class AddressSpace;

struct Context {
  // XSAVE's area, as far as AVX-512 needs it.
  alignas(64) std::array<std::uint8_t, 3072> vectors;
  Frame frame;
  std::uint64_t thread_header;
  const AddressSpace* space;
  bool may_use_ports;
};

// True if this entry to the kernel is the end of a thread switch's ring-3 step. `frame` then returns to the new thread.
[[nodiscard]] bool finish_switch(Frame& frame);

}  // namespace ternmq::kernel::arch
