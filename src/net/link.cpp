#include "net/link.hpp"

namespace ternmq::net {
namespace {

constexpr std::size_t waiting_frames_max = 2048;
constexpr std::size_t waiting_bytes_max = mib;
constexpr int announcements = 2;  // RFC 5227, 2.3.
constexpr Duration announcement_gap = std::chrono::seconds{2};

}  // namespace

void Link::set_addressing(const Addressing& addressing) {
  if (addressing.address != addressing_.address) {
    context_.counters.frames_unsent += for_arp_.frames.size();
    for_arp_.frames.remove_if([](const Waiting&) { return true; });
    for_arp_.bytes = 0;
    announcements_left_ = announcements;
    announce_at_ = answers_arp_ && addressing.address != Ipv4{} ? context_.now : never;
  }
  addressing_ = addressing;
  neighbours_.set_gateways(addressing_.routes, context_.now);
}

std::optional<Ipv4> Link::next_hop(Ipv4 to) const {
  std::optional<Ipv4> hop;
  int matched_bits = -1;
  const auto consider = [&](const Route& route) {
    if (route.prefix_bits > matched_bits &&
        network_of(to, route.prefix_bits) == network_of(route.network, route.prefix_bits)) {
      matched_bits = route.prefix_bits;
      hop = route.gateway == Ipv4{} ? to : route.gateway;
    }
  };
  consider({.network = addressing_.address, .prefix_bits = addressing_.prefix_bits});
  for (const Route& route : addressing_.routes) {
    if (route.gateway == to) {
      return to;
    }
    consider(route);
  }
  return hop;
}

bool Link::send(const OutgoingPacket& packet, IfRingIsFull if_full) {
  const bool is_broadcast = packet.ip.to == broadcast_address;
  const std::optional<Ipv4> hop = is_broadcast ? broadcast_address : next_hop(packet.ip.to);
  if (!hop) {
    ++context_.counters.frames_unsent;
    context_.warnings.warn(context_.now, [&] {
      return fmt::format("there is no route to {}: set a gateway under [network]", to_string(to_address(packet.ip.to)));
    });
    return true;
  }
  const std::optional<Mac> mac = is_broadcast ? broadcast_mac : neighbours_.resolve(*hop, context_.now);
  write_ethernet(packet.headers.data(), mac.value_or(Mac{}), facts_.mac, EtherType::ipv4);
  write_ip(packet.headers.data(), packet.ip, packet.headers.size() - transport_offset + size_of(packet.payload));
  const OutgoingFrame frame{packet.headers, packet.payload, packet.checksum_start, packet.segment_bytes};
  if (!mac) {
    keep(for_arp_, frame, *hop);
  } else if (!transmit(frame)) {
    if (if_full == IfRingIsFull::refuse) {
      return false;
    }
    keep(for_ring_, frame, *hop);
  }
  return true;
}

void Link::send_udp(const IpHeader& header, const Datagram& datagram) {
  std::array<std::uint8_t, transport_offset + udp_header_bytes> headers{};
  write_udp(headers.data(), header, datagram);
  send({.ip = header, .headers = headers, .payload = {&datagram.payload, 1}}, IfRingIsFull::keep);
}

void Link::receive(const Arp& arp) {
  if (addressing_.address == Ipv4{} || arp.sender_mac == facts_.mac) {
    return;
  }
  if (arp.sender == addressing_.address) {
    if (answers_arp_) {
      context_.warnings.warn(context_.now, [&] {
        return fmt::format("another machine on the link claims our address {}", to_string(to_address(arp.sender)));
      });
    }
    return;
  }
  const bool asks_us = arp.is_request && arp.target == addressing_.address;
  if (neighbours_.learn(arp.sender, arp.sender_mac, asks_us && next_hop(arp.sender) == arp.sender, context_.now)) {
    release(arp.sender, arp.sender_mac);
  }
  if (asks_us && answers_arp_) {
    send_arp(arp.sender_mac,
             {.sender_mac = facts_.mac, .sender = arp.target, .target_mac = arp.sender_mac, .target = arp.sender});
  }
}

void Link::advance() {
  if (announce_at_ <= context_.now) {
    announce_at_ = --announcements_left_ > 0 ? context_.now + announcement_gap : never;
    ask_for(addressing_.address);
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

void Link::ask_for(Ipv4 address) {
  if (addressing_.address != Ipv4{}) {
    send_arp(broadcast_mac,
             {.is_request = true, .sender_mac = facts_.mac, .sender = addressing_.address, .target = address});
  }
}

void Link::on_silent(Ipv4 address, bool is_gateway) {
  release(address, std::nullopt);
  if (is_gateway && answers_arp_) {
    context_.warnings.warn(context_.now, [&] {
      return fmt::format("the gateway {} does not answer ARP: check it under [network]",
                         to_string(to_address(address)));
    });
  }
}

void Link::send_arp(const Mac& to, const Arp& arp) {
  std::array<std::uint8_t, arp_frame_bytes> bytes{};
  write_ethernet(bytes.data(), to, facts_.mac, EtherType::arp);
  write_arp(bytes.data(), arp);
  if (const OutgoingFrame frame{.headers = bytes}; !transmit(frame)) {
    keep(for_ring_, frame, arp.target);
  }
}

// Once refused, nothing goes out until `flush`, so that no frame overtakes one that waits.
bool Link::transmit(const OutgoingFrame& frame) {
  if (ring_is_full_) {
    return false;
  }
  ring_is_full_ = !nic_.transmit(frame);
  ++(ring_is_full_ ? context_.counters.ring_refusals : context_.counters.frames_sent);
  return !ring_is_full_;
}

// The oldest frames make room: their sender has most likely given them up.
void Link::keep(WaitingRoom& room, const OutgoingFrame& frame, Ipv4 hop) {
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

void Link::release(Ipv4 hop, const std::optional<Mac>& mac) {
  for_arp_.frames.remove_if([&](const Waiting& waiting) {
    if (waiting.hop != hop) {
      return false;
    }
    for_arp_.bytes -= waiting.bytes.size();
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
    if (!transmit(frame)) {
      keep(for_ring_, frame, hop);
    }
    return true;
  });
}

}  // namespace ternmq::net
