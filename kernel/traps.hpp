// Reports a fault in words, and ends a visit from ring 3 early.
#pragma once
#include <cstdint>

#include "arch.hpp"

namespace ternmq::nucleus::traps {

enum class Deed : std::uint8_t {
  touched_unmapped,
  ran_data,
  wrote_protected,
  read_protected,
  missed_tag,
  forged_return,
  other,
};

struct Fault {
  bool is_programs;
  Deed deed;
  std::uint64_t number;  // The processor's.
  std::uint64_t detail;  // The address, or for `other` the processor's code.
  std::uintptr_t instruction;
};

// At the start of a call or a fault.
void begin(arch::Frame& frame);
// Goes on as `scheduler::choose` says.
[[noreturn]] void leave();
[[noreturn]] void report(const Fault& fault);

}  // namespace ternmq::nucleus::traps
