// Reports faults, and leaves the kernel early from inside a system call or a fault.
#pragma once
#include <cstdint>

#include "arch.hpp"

namespace ternmq::kernel::traps {

enum class FaultKind : std::uint8_t {
  touched_unmapped,
  ran_data,
  wrote_protected,
  read_protected,
  tag_mismatch,
  forged_return,
  other,
};

struct Fault {
  bool is_user;
  FaultKind fault_kind;
  std::uint64_t number;  // The exception's vector or class.
  std::uint64_t detail;  // The faulting address, or for `other` the CPU's error code.
  std::uintptr_t instruction;
};

// Call at the start of a system call or a fault. It remembers the frame for `leave`.
void begin(arch::Frame& frame);
// Returns to the thread that `scheduler::choose` picks.
[[noreturn]] void leave();
[[noreturn]] void report(const Fault& fault);

}  // namespace ternmq::kernel::traps
