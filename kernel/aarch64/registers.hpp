// The processor's system registers, and its caches.
#pragma once
#include <cstdint>

#include "words.hpp"

// The register's name is part of the instruction, so these must be macros.
#define TERNMQ_READ(name)                              \
  [] {                                                 \
    std::uint64_t read_value = 0;                      \
    asm volatile("mrs %0, " #name : "=r"(read_value)); \
    return read_value;                                 \
  }()
#define TERNMQ_WRITE(name, value) asm volatile("msr " #name ", %x0; isb" : : "rZ"(std::uint64_t{value}) : "memory")

namespace ternmq::kernel::arch {

// The bits of MPIDR_EL1 by which firmware, PSCI and the GIC identify a CPU.
inline constexpr std::uint64_t affinity_mask = 0xFF'00FF'FFFF;
inline std::uint64_t own_affinity() { return TERNMQ_READ(mpidr_el1) & affinity_mask; }

// Cleans the data cache, for a reader that bypasses it: a CPU with its MMU off, or a device.
inline void write_back(std::uintptr_t address, std::uint64_t bytes) {
  const std::uint64_t line_bytes = 4U << bits_of(TERNMQ_READ(ctr_el0), 16, 4);
  for (std::uintptr_t at = address / line_bytes * line_bytes; at < address + bytes; at += line_bytes) {
    asm volatile("dc cvac, %0" : : "r"(at) : "memory");
  }
  asm volatile("dsb sy" : : : "memory");
}

}  // namespace ternmq::kernel::arch
