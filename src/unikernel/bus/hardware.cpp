#include "unikernel/bus/hardware.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace ternmq::unikernel {

Hardware Hardware::find() {
  constexpr std::uint32_t first_modern_model = 0x1040;
  constexpr unsigned subsystem_offset = 0x2E;
  constexpr std::size_t mapped_bytes = 0x200;
  constexpr std::size_t mapped_kind_offset = 8;
  Hardware found{find_pci_functions()};
  for (const PciFunction& it : found.pci) {
    if (it.vendor() == virtio_vendor) {
      found.virtio.push_back(
          {it.model() >= first_modern_model ? it.model() - first_modern_model : it.read(subsystem_offset), it.name(),
           it});
    }
  }
  const abi::Buses& buses = kernel::platform().buses;
  for (const auto [physical, line] : std::span(buses.mapped).first(buses.mapped_count)) {
    if (const auto registers = Registers::map(physical, mapped_bytes)) {
      found.virtio.push_back({registers->read(mapped_kind_offset), fmt::format("{:#x}", physical),
                              VirtioLocation::Mapped{*registers, line}});
    }
  }
  return found;
}

std::vector<VirtioLocation> Hardware::virtio_of(VirtioKind kind) const {
  std::vector<VirtioLocation> found;
  std::ranges::copy_if(virtio, std::back_inserter(found),
                       [&](const VirtioLocation& it) { return it.kind == std::to_underlying(kind); });
  return found;
}

}  // namespace ternmq::unikernel
