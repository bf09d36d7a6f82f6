// Finds the CPUs, the PM timer, the power-off register and the IOMMUs in the ACPI tables.
#pragma once
#include <cstdint>

#include "boot_info.hpp"
#include "short_list.hpp"

namespace ternmq::kernel::arch {

// Memory that a device keeps using for the firmware (an RMRR), as for a USB keyboard.
struct FirmwareDma {
  Range memory;
  std::uint16_t device;
};

struct AcpiInfo {
  ShortList<std::uint8_t, abi::cpus_max> apic_ids;
  ShortList<std::uint64_t, 32> iommus;
  ShortList<FirmwareDma, 32> firmware_dma;
  std::uint16_t timer_port = 0;  // 0 if there is none.
  std::uint16_t power_port = 0;  // Likewise.
  std::uint8_t off_state = 0;
};

// Searches the BIOS area if `root_pointer` is 0. Leaves `facts` empty on a machine without ACPI tables.
void read_acpi(std::uintptr_t root_pointer, AcpiInfo& facts);

}  // namespace ternmq::kernel::arch
