#include "net/wire.hpp"

namespace ternmq::net {
namespace {

constexpr std::uint16_t arp_on_ethernet = 1;
constexpr std::uint16_t arp_address_sizes = 0x0604;
constexpr std::uint16_t arp_request = 1;
constexpr std::uint16_t arp_reply = 2;
constexpr std::uint16_t do_not_fragment = 0x4000;
constexpr std::uint16_t fragment_bits = 0x3FFF;
constexpr std::uint8_t hops_max = 64;
constexpr std::uint16_t icmp_echo_request = 0x0800;
constexpr std::uint16_t icmp_fragmentation_needed = 0x0304;

Mac load_mac(Bytes bytes, std::size_t at) {
  Mac mac;
  copy_bytes(mac.data(), bytes.subspan(at, mac.size()));
  return mac;
}

// Zero unless the bytes start with a whole IPv4 header.
std::size_t ip_header_size(Bytes bytes) {
  if (bytes.size() < ip_header_bytes || bytes[0] >> 4 != 4) {
    return 0;
  }
  const std::size_t size = std::size_t{4} * (bytes[0] & 0x0F);
  return size >= ip_header_bytes && size <= bytes.size() ? size : 0;
}

IpHeader load_ip_header(Bytes bytes) {
  return {.from = Ipv4{load32(bytes, 12)}, .to = Ipv4{load32(bytes, 16)}, .protocol = Protocol{bytes[9]}};
}

}  // namespace

std::expected<Ethernet, Fault> parse_ethernet(Bytes frame) {
  if (frame.size() < ethernet_header_bytes) {
    return std::unexpected(Fault::truncated);
  }
  return Ethernet{.to = load_mac(frame, 0),
                  .from = load_mac(frame, 6),
                  .type = EtherType{load16(frame, 12)},
                  .payload = frame.subspan(ethernet_header_bytes)};
}

std::expected<Arp, Fault> parse_arp(Bytes bytes) {
  if (bytes.size() < arp_frame_bytes - ethernet_header_bytes) {
    return std::unexpected(Fault::truncated);
  }
  const std::uint16_t operation = load16(bytes, 6);
  const bool sender_is_group = (bytes[8] & 1) != 0;
  if (load16(bytes, 0) != arp_on_ethernet || EtherType{load16(bytes, 2)} != EtherType::ipv4 ||
      load16(bytes, 4) != arp_address_sizes || (operation != arp_request && operation != arp_reply) ||
      sender_is_group) {
    return std::unexpected(Fault::bad_arp);
  }
  return Arp{.is_request = operation == arp_request,
             .sender_mac = load_mac(bytes, 8),
             .sender = Ipv4{load32(bytes, 14)},
             .target_mac = load_mac(bytes, 18),
             .target = Ipv4{load32(bytes, 24)}};
}

std::expected<IpPacket, Fault> parse_ip(Bytes bytes) {
  if (bytes.size() < ip_header_bytes) {
    return std::unexpected(Fault::truncated);
  }
  const std::size_t header_bytes = ip_header_size(bytes);
  const std::size_t total_bytes = load16(bytes, 2);
  if (header_bytes == 0 || total_bytes < header_bytes) {
    return std::unexpected(Fault::bad_ip_header);
  }
  if (total_bytes > bytes.size()) {
    return std::unexpected(Fault::truncated);
  }
  if (Checksum{}.add(bytes.first(header_bytes)).finish() != 0) {
    return std::unexpected(Fault::bad_ip_checksum);
  }
  if ((load16(bytes, 6) & fragment_bits) != 0) {
    return std::unexpected(Fault::fragment);
  }
  return IpPacket{load_ip_header(bytes), bytes.first(total_bytes).subspan(header_bytes)};
}

std::expected<Datagram, Fault> parse_udp(const IpPacket& packet, bool checksum_is_trusted) {
  const std::size_t size = packet.payload.size() < udp_header_bytes ? 0 : load16(packet.payload, 4);
  if (size < udp_header_bytes || size > packet.payload.size()) {
    return std::unexpected(Fault::truncated);
  }
  const Bytes bytes = packet.payload.first(size);
  if (!checksum_is_trusted && load16(bytes, 6) != 0 &&
      pseudo_header_sum(packet.header, size).add(bytes).finish() != 0) {
    return std::unexpected(Fault::bad_checksum);
  }
  return Datagram{load16(bytes, 0), load16(bytes, 2), bytes.subspan(udp_header_bytes)};
}

bool is_echo_request(Bytes icmp) { return icmp.size() >= icmp_header_bytes && load16(icmp, 0) == icmp_echo_request; }

std::expected<TooBig, Fault> parse_too_big(Bytes icmp) {
  if (icmp.size() < icmp_header_bytes) {
    return std::unexpected(Fault::truncated);
  }
  if (load16(icmp, 0) != icmp_fragmentation_needed) {
    return std::unexpected(Fault::unknown_protocol);
  }
  const Bytes quoted = icmp.subspan(icmp_header_bytes);
  const std::size_t tcp_at = ip_header_size(quoted);
  if (tcp_at == 0 || quoted.size() < tcp_at + 8 || load_ip_header(quoted).protocol != Protocol::tcp) {
    return std::unexpected(Fault::bad_icmp);
  }
  const IpHeader header = load_ip_header(quoted);
  return TooBig{
      .local = header.from,
      .flow = {.remote = header.to, .remote_port = load16(quoted, tcp_at + 2), .local_port = load16(quoted, tcp_at)},
      .sequence = load32(quoted, tcp_at + 4),
      .mtu = load16(icmp, 6)};
}

Checksum pseudo_header_sum(const IpHeader& header, std::size_t payload_bytes) {
  return Checksum{}
      .add_number(std::to_underlying(header.from))
      .add_number(std::to_underlying(header.to))
      .add_number(std::to_underlying(header.protocol))
      .add_number(static_cast<std::uint32_t>(payload_bytes));
}

void write_ethernet(std::uint8_t* frame, const Mac& to, const Mac& from, EtherType type) {
  put16(copy_bytes(copy_bytes(frame, to), from), std::to_underlying(type));
}

void write_arp(std::uint8_t* frame, const Arp& arp) {
  std::uint8_t* at = put16(frame + ethernet_header_bytes, arp_on_ethernet);
  at = put16(at, std::to_underlying(EtherType::ipv4));
  at = put16(at, arp_address_sizes);
  at = put16(at, arp.is_request ? arp_request : arp_reply);
  at = put(copy_bytes(at, arp.sender_mac), arp.sender);
  put(copy_bytes(at, arp.target_mac), arp.target);
}

// A packet that may not be fragmented needs no identification (RFC 6864), and a counter there would leak our load.
void write_ip(std::uint8_t* frame, const IpHeader& header, std::size_t payload_bytes) {
  const std::uint32_t version_and_size = 0x4500'0000U | static_cast<std::uint32_t>(ip_header_bytes + payload_bytes);
  const std::uint32_t hops_and_protocol = hops_max << 8 | std::to_underlying(header.protocol);
  Checksum checksum;
  checksum.add_number(version_and_size).add_number(do_not_fragment).add_number(hops_and_protocol);
  checksum.add_number(std::to_underlying(header.from)).add_number(std::to_underlying(header.to));
  std::uint8_t* at = put32(frame + ethernet_header_bytes, version_and_size);
  at = put32(at, do_not_fragment);
  at = put16(put16(at, hops_and_protocol), checksum.finish());
  put(put(at, header.from), header.to);
}

void write_udp(std::uint8_t* frame, const IpHeader& header, const Datagram& datagram) {
  std::uint8_t* const start = frame + transport_offset;
  const std::size_t size = udp_header_bytes + datagram.payload.size();
  std::uint8_t* const checksum_at = put16(put16(put16(start, datagram.from_port), datagram.to_port), size);
  const std::uint16_t checksum =
      pseudo_header_sum(header, size).add({start, checksum_at}).add(datagram.payload).finish();
  put16(checksum_at, checksum == 0 ? UINT16_MAX : checksum);  // Zero would mean that there is none.
}

void write_echo_reply(std::uint8_t* frame, Bytes request) {
  const Bytes echoed = request.subspan(4);
  copy_bytes(put32(frame + transport_offset, Checksum{}.add(echoed).finish()), echoed.first(4));
}

}  // namespace ternmq::net
