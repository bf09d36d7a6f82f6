// The devices that the machine has.
#pragma once
#include <string>
#include <variant>
#include <vector>

#include "unikernel/bus/pci.hpp"

namespace ternmq::unikernel {

inline constexpr std::uint16_t virtio_vendor = 0x1AF4;
enum class VirtioKind : std::uint8_t { network = 1, block = 2, entropy = 4, scsi = 8 };

struct VirtioLocation {
  struct Mapped {
    Registers registers;
    std::uint32_t line;
  };

  std::uint32_t kind;
  std::string name;  // As in 00:04.0, or 0xa003e00.
  std::variant<PciFunction, Mapped> where;
};

struct Hardware {
  std::vector<PciFunction> pci;
  std::vector<VirtioLocation> virtio;  // On PCI or virtio-mmio.

  [[nodiscard]] static Hardware find();
  [[nodiscard]] std::vector<VirtioLocation> virtio_of(VirtioKind kind) const;
};

}  // namespace ternmq::unikernel
