// Takes what the nucleus needs from UEFI, and ends the firmware's boot services.
#pragma once
#include <cstdint>

#include "boot_facts.hpp"

namespace ternmq::nucleus::arch::uefi {

struct Findings {
  std::uintptr_t device_tree = 0;
  std::uint64_t wall_clock_s = 0;
};

// Fills in the command line, the display and the ACPI tables.
Findings ask(std::uintptr_t image, std::uintptr_t system, BootFacts& facts);
// Says so on the firmware's console, while there is one.
void say(std::uintptr_t system, std::string_view text);
// Tells `memory` of all RAM. The firmware's stack and translation tables are in the part that is not yet free.
[[nodiscard]] bool leave(std::uintptr_t image, std::uintptr_t system, Display& display);
void release_its_memory();

}  // namespace ternmq::nucleus::arch::uefi
