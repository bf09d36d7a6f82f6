#include "unikernel/drivers/network_card.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace ternmq::metal {

std::string NetworkCard::describe() const {
  const net::Mac& mac = facts.mac;
  std::string text =
      fmt::format("{} {:02x}:{:02x}:{:02x}:{:02x}:{:02x}:{:02x}, {} queue {}", model, mac[0], mac[1], mac[2], mac[3],
                  mac[4], mac[5], receiving.size(), receiving.size() == 1 ? "pair" : "pairs");
  text += facts.finishes_checksums ? ", checksum offload" : "";
  text += facts.cuts_segments ? ", segmentation offload" : "";
  text += can_interrupt ? "" : ", polled (no MSI)";
  return text;
}

std::vector<FoundCard> find_cards(const Hardware& hardware) {
  std::vector<FoundCard> cards;
  for (const VirtioPlace& place : hardware.virtio_of(VirtioKind::network)) {
    cards.push_back({place.name, std::bind_front(open_virtio_card, place)});
  }
  for (const PciFunction& function : hardware.pci) {
    if (is_e1000(function)) {
      cards.push_back({function.name(), [function](std::uint32_t /*cpus*/, std::size_t memory_bytes) {
                         return open_e1000(function, memory_bytes);
                       }});
    }
  }
  return cards;
}

std::string describe_missing_card(const Hardware& hardware) {
  constexpr std::uint32_t network_class = 2;
  const auto other =
      std::ranges::find(hardware.pci, network_class, [](const PciFunction& it) { return it.kind() >> 16; });
  const std::string cause = other == hardware.pci.end()
                                ? "there is no network card"
                                : fmt::format("there is no driver for the network card {:04x}:{:04x} at {}",
                                              other->vendor(), other->model(), other->name());
  return cause + "; choose VirtIO, e1000 or e1000e as the machine's network model";
}

}  // namespace ternmq::metal
