// Wrappers for aarch64 instructions, shared by the kernel and its programs.
#pragma once
#include <cstdint>
#include <span>

#include "unikernel/sys/abi.hpp"

extern "C" std::uint64_t __stack_chk_guard;  // NOLINT(readability-identifier-naming): the compiler's name.

namespace ternmq::processor {

inline constexpr bool is_aarch64 = true;

inline std::uint64_t call_kernel(abi::Call call, std::uint64_t first, std::uint64_t second, std::uint64_t third) {
  register auto x0 asm("x0") = static_cast<std::uint64_t>(call);
  register std::uint64_t x1 asm("x1") = first;
  register std::uint64_t x2 asm("x2") = second;
  register std::uint64_t x3 asm("x3") = third;
  asm volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3) : "memory");
  return x0;
}

inline abi::ThreadHeader* thread_header() {
  abi::ThreadHeader* header = nullptr;
  asm("mrs %0, tpidr_el0" : "=r"(header));
  return header;
}

// Read after all earlier instructions have finished.
inline std::uint64_t ticks() {
  std::uint64_t count = 0;
  asm volatile("isb; mrs %0, cntvct_el0" : "=r"(count) : : "memory");
  return count;
}

// For the body of a loop that waits for another CPU.
inline void relax() { asm volatile("yield" : : : "memory"); }

// Keeps accesses to a device's registers in order with those to memory.
inline void order_with_devices() { asm volatile("dmb osh" : : : "memory"); }

// On aarch64, compiled code reads the stack canary from one global variable.
inline constexpr bool has_canary_for_each_thread = false;
inline std::uint64_t& stack_canary() { return __stack_chk_guard; }

// The bits of `abi::Machine::capabilities`. Its halves are Linux's AT_HWCAP and AT_HWCAP2, which libraries ask for.
enum class Capability : std::uint8_t {
  floating_point = 0,
  vectors = 1,
  aes = 3,
  carryless_multiply = 4,
  sha1 = 5,
  sha256 = 6,
  atomics = 8,
  sha512 = 21,
  signed_returns = 30,
  random = 32 + 16,
  tags = 32 + 18,
};

inline bool has(const abi::Machine& machine, Capability capability) {
  return (machine.capabilities >> static_cast<unsigned>(capability) & 1) != 0;
}

// From RNDRRS, or else RNDR. False if the CPU has neither, or they keep failing.
inline bool fill_random(const abi::Machine& machine, std::span<std::uint64_t> words) {
  for (std::uint64_t& word : words) {
    bool is_ready = false;
    for (int tries = 0; has(machine, Capability::random) && !is_ready && tries < 100; ++tries) {
      asm volatile("mrs %0, s3_3_c2_c4_1; b.ne 1f; mrs %0, s3_3_c2_c4_0; 1:" : "=r"(word), "=@ccne"(is_ready));
    }
    if (!is_ready) {
      return false;
    }
  }
  return true;
}

// With MTE, every 16 bytes of a heap have a tag. A pointer's top byte must match it, unless that byte is 0.
inline bool tags_memory(const abi::Machine& machine) { return has(machine, Capability::tags); }
inline std::uintptr_t without_tag(std::uintptr_t address) { return address << 8 >> 8; }

inline void store_tags(const void* block, std::size_t bytes) {
  for (const char* at = static_cast<const char*>(block); bytes != 0; at += 16, bytes -= 16) {
    asm volatile(".arch armv8.5-a+memtag\n stg %0, [%0]" : : "r"(at) : "memory");
  }
}

// Gives the block a random tag, and returns a pointer with that tag.
inline void* give_tag(void* block, std::size_t bytes) {
  asm volatile(".arch armv8.5-a+memtag\n irg %0, %0" : "+r"(block));
  store_tags(block, bytes);
  return block;
}

// Resets the block's tags to 0. `block` must be an untagged pointer.
inline void clear_tag(void* block, std::size_t bytes) { store_tags(block, bytes); }

// aarch64 has no I/O ports. Reads return all ones, as a missing port does on a PC.
inline constexpr bool has_ports = false;

template <typename Word>
Word read_port(std::uint16_t /*port*/) {
  return static_cast<Word>(UINT32_MAX);
}

template <typename Word>
void write_port(std::uint16_t /*port*/, Word /*value*/) {}

}  // namespace ternmq::processor
