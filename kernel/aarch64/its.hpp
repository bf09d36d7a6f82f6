// GICv3's Interrupt Translation Service (ITS). It is set up so that a PCI device's MSI with data N wakes CPU N.
#pragma once
#include <cstdint>

namespace ternmq::kernel::arch {

struct Redistributor {
  std::uint64_t physical;
  std::uintptr_t address;
  std::uint64_t type;
};

// Called on each CPU, on CPU 0 before the others. It does nothing on a machine without an ITS.
void set_up_its(std::uint32_t cpu, const Redistributor& own);

}  // namespace ternmq::kernel::arch
