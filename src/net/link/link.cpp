#include "net/link/link.hpp"

#include <algorithm>

namespace ternmq::net {
namespace {

constexpr std::size_t waiting_frames_max = 2048;
constexpr std::size_t waiting_bytes_max = mib;
constexpr int announcements = 2;  // RFC 5227, 2.3.
constexpr Duration announcement_gap = std::chrono::seconds{2};

}  // namespace

void Link::set_addressing(const Addressing& addressing) {
  if (addressing.address != own_.v4.address) {
    drop_waiting(true);
    announcements_left_ = announcements;
    announce_at_ = is_first_ && addressing.address != Ipv4{} ? context_.now : never;
  }
  own_.v4 = addressing;
  ++version_;
  follow_gateways();
}

void Link::set_addressing(const Addressing6& addressing) {
  const Addressing6 old = std::exchange(own_.v6, addressing);
  ++version_;
  if (old.address != Ip{} && old.address != addressing.address) {
    drop_waiting(false);
  }
  if (old.gateway != addressing.gateway) {
    follow_gateways();
  }
}

void Link::follow_gateways() {
  std::vector<Ip> gateways;
  for (const Route& route : own_.v4.routes) {
    if (route.gateway != Ipv4{}) {
      gateways.emplace_back(route.gateway);
    }
  }
  if (own_.v6.gateway != Ip{}) {
    gateways.push_back(own_.v6.gateway);
  }
  neighbours_.set_gateways(gateways, context_.now);
}

void Link::drop_waiting(bool is_v4) {
  for_neighbour_.frames.remove_if([&](const Waiting& waiting) {
    if (waiting.hop.is_v4() != is_v4) {
      return false;
    }
    for_neighbour_.bytes -= waiting.bytes.size();
    ++context_.counters.frames_unsent;
    return true;
  });
}

// A lease's MTU describes the link, so it limits IPv6 too.
std::uint16_t Link::mtu6() const {
  return own_.v4.address == Ipv4{} ? own_.v6.mtu : std::max(std::min(own_.v4.mtu, own_.v6.mtu), mtu_min6);
}

std::optional<Ip> Link::next_hop6(const Ip& to) const {
  if (to.is_link_local() || std::ranges::any_of(own_.v6.on_link, [&](const Prefix& it) { return it.contains(to); })) {
    return to;
  }
  return own_.v6.gateway == Ip{} ? std::nullopt : std::optional{own_.v6.gateway};
}

std::optional<Ip> Link::next_hop4(Ipv4 to) const {
  std::optional<Ipv4> hop;
  int matched_bits = -1;
  const auto consider = [&](const Route& route) {
    if (route.prefix_bits > matched_bits &&
        network_of(to, route.prefix_bits) == network_of(route.network, route.prefix_bits)) {
      matched_bits = route.prefix_bits;
      hop = route.gateway == Ipv4{} ? to : route.gateway;
    }
  };
  consider({.network = own_.v4.address, .prefix_bits = own_.v4.prefix_bits});
  for (const Route& route : own_.v4.routes) {
    if (route.gateway == to) {
      return to;
    }
    consider(route);
  }
  return hop;
}

bool Link::send(const OutgoingPacket& packet, IfRingIsFull if_full) {
  const bool is_broadcast = packet.ip.to == broadcast_address;
  const std::optional<Ip> hop = is_broadcast ? packet.ip.to : next_hop(packet.ip.to);
  if (!hop) {
    ++context_.counters.frames_unsent;
    context_.warnings.warn(context_.now, [&] {
      return fmt::format("there is no route to {}: set {} under [network], or when packing", describe(packet.ip.to),
                         packet.ip.to.is_v4() ? "a gateway" : "gateway6");
    });
    return true;
  }
  const std::optional<Mac> mac = is_broadcast ? broadcast_mac : neighbours_.resolve(*hop, context_.now);
  write_ethernet(packet.headers.data(), mac.value_or(Mac{}), capabilities_.mac,
                 packet.ip.to.is_v4() ? EtherType::ipv4 : EtherType::ipv6);
  write_ip(packet.headers.data(), packet.ip,
           packet.headers.size() - transport_offset_to(packet.ip.to) + size_of(packet.payload));
  const OutgoingFrame frame{packet.headers, packet.payload, packet.checksum_start, packet.segment_bytes};
  if (!mac) {
    keep(for_neighbour_, frame, *hop);
  } else if (!transmit(frame)) {
    if (if_full == IfRingIsFull::refuse) {
      return false;
    }
    keep(for_ring_, frame);
  }
  return true;
}

void Link::send_udp(const IpHeader& header, const Datagram& datagram) {
  std::array<std::uint8_t, transport_offset6 + udp_header_bytes> room{};
  const MutableBytes headers(room.data(), transport_offset_to(header.to) + udp_header_bytes);
  write_udp(headers.data(), header, datagram);
  send({.ip = header, .headers = headers, .payload = {&datagram.payload, 1}}, IfRingIsFull::keep);
}

void Link::receive(const Arp& arp) {
  if (own_.v4.address == Ipv4{} || arp.sender_mac == capabilities_.mac) {
    return;
  }
  if (arp.sender == own_.v4.address) {
    warn_of_address_conflict(arp.sender);
    return;
  }
  const bool asks_us = arp.is_request && arp.target == own_.v4.address;
  learn(arp.sender, arp.sender_mac, asks_us && next_hop(arp.sender) == Ip{arp.sender});
  if (asks_us && is_first_) {
    send_arp(
        arp.sender_mac,
        {.sender_mac = capabilities_.mac, .sender = arp.target, .target_mac = arp.sender_mac, .target = arp.sender});
  }
}

void Link::learn(const Ip& address, const Mac& mac, bool concerns_us) {
  if (neighbours_.learn(address, mac, concerns_us, context_.now)) {
    release(address, mac);
  }
}

void Link::warn_of_address_conflict(const Ip& address) {
  if (is_first_) {
    context_.warnings.warn(context_.now, [&] {
      return fmt::format("another machine on the link claims our address {}", describe(address));
    });
  }
}

void Link::advance() {
  if (announce_at_ <= context_.now) {
    announce_at_ = --announcements_left_ > 0 ? context_.now + announcement_gap : never;
    ask_for(own_.v4.address);
  }
  neighbours_.advance(context_.now);
}

void Link::flush() {
  ring_is_full_ = false;
  while (!for_ring_.frames.empty()) {
    const Waiting& waiting = for_ring_.frames.front();
    const Bytes payload = waiting.bytes.bytes().subspan(waiting.header_bytes);
    if (!transmit({.headers = waiting.bytes.bytes().first(waiting.header_bytes),
                   .payload = {&payload, payload.empty() ? 0U : 1U},
                   .checksum_start = waiting.checksum_start,
                   .segment_bytes = waiting.segment_bytes})) {
      return;
    }
    for_ring_.bytes -= for_ring_.frames.pop_front().bytes.size();
  }
}

void Link::ask_for(const Ip& address) {
  if (!address.is_v4()) {
    solicit(address);
  } else if (own_.v4.address != Ipv4{}) {
    send_arp(broadcast_mac,
             {.is_request = true, .sender_mac = capabilities_.mac, .sender = own_.v4.address, .target = address.v4()});
  }
}

void Link::on_silent(const Ip& address, bool is_gateway) {
  release(address, std::nullopt);
  if (is_gateway && is_first_) {
    context_.warnings.warn(context_.now, [&] {
      return fmt::format(
          "the gateway {} does not answer {}: check it under [network], or where it was given when packing",
          describe(address), address.is_v4() ? "ARP" : "neighbour discovery");
    });
  }
}

void Link::send_arp(const Mac& to, const Arp& arp) {
  std::array<std::uint8_t, arp_frame_bytes> bytes{};
  write_ethernet(bytes.data(), to, capabilities_.mac, EtherType::arp);
  write_arp(bytes.data(), arp);
  transmit_or_keep({.headers = bytes});
}

void Link::transmit_or_keep(const OutgoingFrame& frame) {
  if (!transmit(frame)) {
    keep(for_ring_, frame);
  }
}

// Once the ring is full, nothing is sent until `flush`, so that no frame overtakes a queued one.
bool Link::transmit(const OutgoingFrame& frame) {
  if (ring_is_full_) {
    return false;
  }
  ring_is_full_ = !nic_.transmit(frame);
  ++(ring_is_full_ ? context_.counters.ring_refusals : context_.counters.frames_sent);
  return !ring_is_full_;
}

// A full queue drops its oldest frames, which have most likely timed out already.
void Link::keep(FrameQueue& room, const OutgoingFrame& frame, const Ip& hop) {
  const std::size_t size = frame.headers.size() + size_of(frame.payload);
  while (room.frames.size() == waiting_frames_max || room.bytes + size > waiting_bytes_max) {
    room.bytes -= room.frames.pop_front().bytes.size();
    ++context_.counters.frames_unsent;
  }
  Buffer bytes(&context_.pool);
  std::uint8_t* at = copy_bytes(bytes.extend(size), frame.headers);
  for (const Bytes piece : frame.payload) {
    at = copy_bytes(at, piece);
  }
  room.bytes += size;
  room.frames.push_back({.bytes = std::move(bytes),
                         .hop = hop,
                         .header_bytes = static_cast<std::uint16_t>(frame.headers.size()),
                         .checksum_start = frame.checksum_start,
                         .segment_bytes = frame.segment_bytes});
}

void Link::release(const Ip& hop, const std::optional<Mac>& mac) {
  for_neighbour_.frames.remove_if([&](const Waiting& waiting) {
    if (waiting.hop != hop) {
      return false;
    }
    for_neighbour_.bytes -= waiting.bytes.size();
    if (!mac) {
      ++context_.counters.frames_unsent;
      return true;
    }
    Buffer headers(&context_.pool);
    headers.append(*mac);
    headers.append(waiting.bytes.bytes().first(waiting.header_bytes).subspan(mac->size()));
    const Bytes payload = waiting.bytes.bytes().subspan(waiting.header_bytes);
    const OutgoingFrame frame{
        headers.bytes(), {&payload, payload.empty() ? 0U : 1U}, waiting.checksum_start, waiting.segment_bytes};
    transmit_or_keep(frame);
    return true;
  });
}

}  // namespace ternmq::net
