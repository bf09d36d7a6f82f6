// Reads what a Multiboot 1 or 2 loader leaves behind.
#pragma once
#include <cstdint>

#include "boot_facts.hpp"

namespace ternmq::nucleus::arch {

// Also tells `memory` of the RAM. Nothing refers to the loader's own tables afterwards, but `acpi_root`.
void read_multiboot(std::uint32_t magic, std::uintptr_t information, BootFacts& facts);

// Firmware tables keep no alignment.
template <typename T>
T peek(std::uintptr_t address) {
  T value;
  __builtin_memcpy(&value, reinterpret_cast<const void*>(address), sizeof(T));  // NOLINT(performance-no-int-to-ptr)
  return value;
}

}  // namespace ternmq::nucleus::arch
