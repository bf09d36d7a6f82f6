// GICv3's interrupt translation service, through which a PCI device's message N wakes CPU N.
#pragma once
#include <cstdint>

namespace ternmq::nucleus::arch {

struct Redistributor {
  std::uint64_t physical;
  std::uintptr_t address;
  std::uint64_t type;
};

// On each CPU, the first before the others. It does nothing on a machine without one.
void set_up_translator(std::uint32_t cpu, const Redistributor& own);

}  // namespace ternmq::nucleus::arch
