// Picks the processor's own header, and reads the clock through it.
#pragma once
#include <cstdint>

#include "unikernel/sys/abi.hpp"
#ifdef __aarch64__
#include "unikernel/sys/aarch64/processor.hpp"
#else
#include "unikernel/sys/x86_64/processor.hpp"
#endif

namespace ternmq::processor {

// The scale must be that of the CPU that calls.
inline std::uint64_t nanoseconds(const volatile abi::ClockScale& scale) {
  for (;;) {
    const std::uint32_t version = scale.version;
    const std::uint64_t elapsed = ticks() - scale.base_ticks;
    const auto shift = static_cast<int>(scale.shift);  // NOLINT(bugprone-signed-char-misuse): it is a number.
    const __uint128_t scaled = __uint128_t{shift < 0 ? elapsed >> -shift : elapsed} * scale.multiplier;
    const std::uint64_t now = scale.base_ns + static_cast<std::uint64_t>(scaled >> (shift < 0 ? 32 : 32 - shift));
    if (version % 2 == 0 && version == scale.version) {
      return now;
    }
  }
}

// Saves the current stack pointer in `from`, and resumes on the stack `to`.
extern "C" void switch_stacks(void** from, void* to);
// Returns a stack pointer for `switch_stacks` that starts `function`. The stack's end must be aligned to 16 bytes.
void* prepare_stack(std::span<std::uintptr_t> stack, void (*function)(void*), void* argument);

// Addresses from system calls and from devices are integers.
template <typename T>
T* at_address(std::uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// A hypervisor emulates only plain loads and stores. Hiding the address's origin keeps the compiler from using other
// addressing modes.
template <typename Word = std::uint32_t>
volatile Word& device_word(std::uintptr_t address) {
  asm volatile("" : "+r"(address));
  return *at_address<volatile Word>(address);
}

inline std::uintptr_t address_of(const volatile void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace ternmq::processor
