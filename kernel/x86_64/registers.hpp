// The processor's privileged registers.
#pragma once
#include <cstdint>

#include "words.hpp"

namespace ternmq::kernel::arch {

enum class Msr : std::uint32_t {
  apic_base = 0x1B,
  x2apic = 0x800,
  kvm_wall_clock = 0x4B56'4D00,
  kvm_clock = 0x4B56'4D01,
  fs_base = 0xC000'0100,
};

inline std::uint64_t read_msr(Msr msr) {
  std::uint32_t low = 0;
  std::uint32_t high = 0;
  asm volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(msr));
  return std::uint64_t{high} << 32 | low;
}

inline void write_msr(Msr msr, std::uint64_t value) {
  asm volatile("wrmsr" : : "c"(msr), "a"(value & UINT32_MAX), "d"(value >> 32) : "memory");
}

template <int Number>
std::uint64_t read_control() {
  std::uint64_t value = 0;
  asm volatile("mov %%cr%c1, %0" : "=r"(value) : "i"(Number));
  return value;
}

template <int Number>
void write_control(std::uint64_t value) {
  asm volatile("mov %0, %%cr%c1" : : "r"(value), "i"(Number) : "memory");
}

}  // namespace ternmq::kernel::arch
