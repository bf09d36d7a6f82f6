// A program's entry point: it relocates itself, makes the relocated data read-only and runs its constructors.
#include <elf.h>

#include <span>

#include "unikernel/sys/kernel.hpp"

using Constructor = void (*)();

// From the linker script. Hidden, so that using them needs no relocation.
#pragma GCC visibility push(hidden)
extern "C" {
extern char program_begin, sealed_begin, sealed_end;
extern const Elf64_Rela relocations_begin, relocations_end;
extern const Constructor constructors_begin, constructors_end;
}
#pragma GCC visibility pop

extern "C" [[noreturn]] void program_entry(const ternmq::abi::Start* start) {
  using namespace ternmq;
  using processor::address_of;
  const std::uintptr_t base = address_of(&program_begin);
  // A static PIE has only one kind of relocation: the base plus a constant.
  for (const Elf64_Rela& relocation : std::span(&relocations_begin, &relocations_end)) {
    *processor::at_address<std::uintptr_t>(base + relocation.r_offset) = base + relocation.r_addend;
  }
  unikernel::kernel::call(abi::Call::seal, address_of(&sealed_begin),
                          address_of(&sealed_end) - address_of(&sealed_begin));
  unikernel::kernel::start_info = start;
  processor::stack_canary() = processor::thread_header()->stack_canary;
  for (const Constructor constructor : std::span(&constructors_begin, &constructors_end)) {
    constructor();
  }
  unikernel::program_main();
}
