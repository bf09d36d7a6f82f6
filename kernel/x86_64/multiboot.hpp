// Reads the boot information from a Multiboot 1 or 2 loader.
#pragma once
#include <cstdint>

#include "boot_info.hpp"

namespace ternmq::kernel::arch {

// Also adds the RAM to `memory`. Afterwards only `acpi_root` still points into the loader's tables.
void read_multiboot(std::uint32_t magic, std::uintptr_t information, BootInfo& facts);

}  // namespace ternmq::kernel::arch
