// Finds the CPUs, the fixed-rate timer and the power switch in the firmware's tables.
#pragma once
#include <array>
#include <cstdint>

#include "platform/baremetal/abi.hpp"

namespace ternmq::nucleus::arch {

struct AcpiFacts {
  std::array<std::uint8_t, abi::cpus_max> apic_ids{};
  std::uint32_t cpu_count = 0;
  std::uint16_t timer_port = 0;  // 0 if there is none.
  std::uint16_t power_port = 0;  // Likewise.
  std::uint8_t off_state = 0;
};

// Searches the BIOS's area if `root_pointer` is 0. A machine without tables gives empty facts.
AcpiFacts read_acpi(std::uintptr_t root_pointer);

}  // namespace ternmq::nucleus::arch
