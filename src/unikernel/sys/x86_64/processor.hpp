// Wrappers for x86-64 instructions, shared by the kernel and its programs.
#pragma once
#include <cstdint>
#include <span>

#include "unikernel/sys/abi.hpp"

namespace ternmq::processor {

inline constexpr bool is_aarch64 = false;

// System calls use INT3: nested hosts that emulate ring 0 get SYSCALL and INT n wrong, but deliver a breakpoint.
inline std::uint64_t call_kernel(abi::Call call, std::uint64_t first, std::uint64_t second, std::uint64_t third) {
  auto result = static_cast<std::uint64_t>(call);
  asm volatile("int3" : "+a"(result), "+D"(first), "+S"(second), "+d"(third) : : "rcx", "memory");
  return result;
}

inline abi::ThreadHeader* thread_header() {
  abi::ThreadHeader* header = nullptr;
  asm("mov %%fs:0, %0" : "=r"(header));
  return header;
}

// Read after all earlier instructions have finished.
inline std::uint64_t ticks() {
  std::uint32_t low = 0;
  std::uint32_t high = 0;
  asm volatile("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
  return std::uint64_t{high} << 32 | low;
}

// For the body of a loop that waits for another CPU.
inline void relax() { asm volatile("pause" : : : "memory"); }

// Keeps accesses to a device's registers in order with those to memory.
inline void order_with_devices() { asm volatile("" : : : "memory"); }

inline constexpr bool has_canary_for_each_thread = true;
inline std::uint64_t& stack_canary() { return thread_header()->stack_canary; }

// x86-64 has no memory tagging.
inline bool tags_memory(const abi::Machine& /*machine*/) { return false; }
inline void* give_tag(void* block, std::size_t /*bytes*/) { return block; }
inline void clear_tag(void* /*block*/, std::size_t /*bytes*/) {}
inline std::uintptr_t without_tag(std::uintptr_t address) { return address; }

struct CpuidResult {
  std::uint32_t eax, ebx, ecx, edx;
};

inline CpuidResult cpuid(std::uint32_t leaf) {
  CpuidResult it{};
  asm volatile("cpuid" : "=a"(it.eax), "=b"(it.ebx), "=c"(it.ecx), "=d"(it.edx) : "a"(leaf), "c"(0));
  return it;
}

// From RDSEED, or else RDRAND. False if the CPU has neither, or they keep failing.
inline bool fill_random(const abi::Machine& /*machine*/, std::span<std::uint64_t> words) {
  const bool has_rdseed = cpuid(0).eax >= 7 && (cpuid(7).ebx >> 18 & 1) != 0;
  const bool has_rdrand = (cpuid(1).ecx >> 30 & 1) != 0;
  for (std::uint64_t& word : words) {
    bool is_ready = false;
    for (int tries = 0; has_rdseed && !is_ready && tries < 100; ++tries) {
      asm volatile("rdseed %0" : "=r"(word), "=@ccc"(is_ready));
    }
    for (int tries = 0; has_rdrand && !is_ready && tries < 10; ++tries) {
      asm volatile("rdrand %0" : "=r"(word), "=@ccc"(is_ready));
    }
    if (!is_ready) {
      return false;
    }
  }
  return true;
}

inline constexpr bool has_ports = true;

template <typename Word>
Word read_port(std::uint16_t port) {
  Word value = 0;
  asm volatile("in %1, %0" : "=a"(value) : "d"(port) : "memory");
  return value;
}

template <typename Word>
void write_port(std::uint16_t port, Word value) {
  asm volatile("out %0, %1" : : "a"(value), "d"(port) : "memory");
}

}  // namespace ternmq::processor
