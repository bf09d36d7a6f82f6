// The x86-64 instructions that C++ has no words for, in any ring.
#pragma once
#include <cstdint>

#include "platform/baremetal/abi.hpp"

namespace ternmq::processor {

// Nested hosts that emulate ring 0 get SYSCALL and INT n wrong, but they deliver a breakpoint.
inline std::uint64_t call_nucleus(abi::Call call, std::uint64_t first, std::uint64_t second, std::uint64_t third) {
  auto result = static_cast<std::uint64_t>(call);
  asm volatile("int3" : "+a"(result) : "D"(first), "S"(second), "d"(third) : "memory");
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

struct Identity {
  std::uint32_t eax, ebx, ecx, edx;
};

inline Identity identify(std::uint32_t leaf) {
  Identity it{};
  asm volatile("cpuid" : "=a"(it.eax), "=b"(it.ebx), "=c"(it.ecx), "=d"(it.edx) : "a"(leaf), "c"(0));
  return it;
}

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
