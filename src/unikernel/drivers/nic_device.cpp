#include "unikernel/drivers/nic_device.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace ternmq::unikernel {

std::string NicDevice::describe() const {
  const net::Mac& mac = facts.mac;
  std::string text =
      fmt::format("{} {:02x}:{:02x}:{:02x}:{:02x}:{:02x}:{:02x}, {} queue {}", model, mac[0], mac[1], mac[2], mac[3],
                  mac[4], mac[5], receiving.size(), receiving.size() == 1 ? "pair" : "pairs");
  text += facts.offloads_checksums ? ", checksum offload" : "";
  text += facts.offloads_segmentation ? ", segmentation offload" : "";
  text += can_interrupt ? "" : ", polled (no MSI)";
  return text;
}

std::vector<FoundNic> find_nics(const Hardware& hardware) {
  std::vector<FoundNic> nics;
  for (const VirtioLocation& place : hardware.virtio_of(VirtioKind::network)) {
    nics.push_back({place.name, std::bind_front(open_virtio_nic, place)});
  }
  for (const PciFunction& function : hardware.pci) {
    if (is_e1000(function)) {
      nics.push_back({function.name(), [function](std::uint32_t /*cpus*/, std::size_t memory_bytes) {
                        return open_e1000(function, memory_bytes);
                      }});
    }
  }
  return nics;
}

std::string describe_missing_nic(const Hardware& hardware) {
  constexpr std::uint32_t network_class = 2;
  const auto other =
      std::ranges::find(hardware.pci, network_class, [](const PciFunction& it) { return it.kind() >> 16; });
  const std::string cause = other == hardware.pci.end()
                                ? "there is no network card"
                                : fmt::format("there is no driver for the network card {:04x}:{:04x} at {}",
                                              other->vendor(), other->model(), other->name());
  return cause + "; choose VirtIO, e1000 or e1000e as the machine's network model";
}

}  // namespace ternmq::unikernel
