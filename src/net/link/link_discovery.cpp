// IPv6 neighbour discovery, the counterpart of ARP: RFC 4861, 7.2.
#include "net/link/link.hpp"

namespace ternmq::net {

void Link::send_control(const ControlPacket& packet, const std::optional<Mac>& card) {
  std::array<std::uint8_t, transport_offset6> headers{};
  const Bytes payload = packet.payload();
  write_ethernet(headers.data(), card.value_or(mac_of_group(packet.header.to)), capabilities_.mac, EtherType::ipv6);
  write_ip(headers.data(), packet.header, payload.size());
  transmit_or_keep({.headers = headers, .payload = {&payload, 1}});
}

void Link::receive(const NeighbourMessage& message, const IpHeader& header, const Mac& sender) {
  const bool is_about_us = is_own(message.target);
  if (!message.is_solicitation) {
    if (is_about_us) {
      warn_of_address_conflict(message.target);
    } else if (message.card && (message.overrides || !neighbours_.has_mac_of(message.target))) {
      learn(message.target, *message.card, false);
    } else if (message.is_solicited) {  // A proxy answers like this, and may only confirm what we have.
      neighbours_.confirm(message.target, message.card, context_.now);
    }
    return;
  }
  if (!is_about_us) {
    return;
  }
  if (message.card) {
    learn(header.from, *message.card, next_hop(header.from) == header.from);
  }
  if (is_first_) {
    const bool is_probe = header.from == Ip{};
    const NeighbourMessage answer{
        .is_solicited = !is_probe, .overrides = true, .target = message.target, .card = capabilities_.mac};
    send_control(write_neighbour_message(message.target, is_probe ? all_nodes : header.from, answer),
                 is_probe ? mac_of_group(all_nodes) : message.card.value_or(sender));
  }
}

void Link::solicit(const Ip& address) {
  const Ip source = source_for(address) != Ip{} ? source_for(address) : own_.v6.link_local;
  if (source != Ip{}) {
    send_control(write_neighbour_message(source, solicited_group(address),
                                         {.is_solicitation = true, .target = address, .card = capabilities_.mac}));
  }
}

}  // namespace ternmq::net
