// Reads what a Multiboot 1 or 2 loader leaves behind.
#pragma once
#include <cstdint>

#include "boot_facts.hpp"

namespace ternmq::nucleus::arch {

// Also tells `memory` of the RAM. Nothing refers to the loader's own tables afterwards, but `acpi_root`.
void read_multiboot(std::uint32_t magic, std::uintptr_t information, BootFacts& facts);

}  // namespace ternmq::nucleus::arch
