// Takes what the kernel needs from UEFI, and ends the firmware's boot services.
#pragma once
#include <cstdint>

#include "boot_info.hpp"

namespace ternmq::kernel::arch::uefi {

struct FirmwareInfo {
  std::uintptr_t device_tree = 0;
  std::uint64_t wall_clock_s = 0;
};

// Fills in the command line, the display and the ACPI tables.
FirmwareInfo query_firmware(std::uintptr_t image, std::uintptr_t system, BootInfo& facts);
// Writes to the firmware's console. Only before `exit_boot_services`.
void print(std::uintptr_t system, std::string_view text);
// Also adds all RAM to `memory`. The part with the firmware's stack and page tables stays in use until
// `release_boot_memory`.
[[nodiscard]] bool exit_boot_services(std::uintptr_t image, std::uintptr_t system, Display& display);
void release_boot_memory();

}  // namespace ternmq::kernel::arch::uefi
