#include "net/wire/wire.hpp"

#include <algorithm>
#include <optional>

namespace ternmq::net {
namespace {

constexpr std::uint16_t arp_on_ethernet = 1;
constexpr std::uint16_t arp_address_sizes = 0x0604;
constexpr std::uint16_t arp_request = 1;
constexpr std::uint16_t arp_reply = 2;
constexpr std::uint16_t do_not_fragment = 0x4000;
constexpr std::uint16_t fragment_bits = 0x3FFF;
constexpr std::uint16_t icmp_echo_request = 0x0800;
constexpr std::uint16_t icmp6_echo_request = 0x8000;
constexpr std::uint16_t icmp6_echo_reply = 0x8100;
constexpr int option_headers_max = 3;  // RFC 8200, 4.1.
constexpr std::size_t quoted_transport_bytes = 8;

// Zero unless the bytes start with a whole IPv4 header.
std::size_t ip_header_size(Bytes bytes) {
  if (bytes.size() < ip_header_bytes || bytes[0] >> 4 != 4) {
    return 0;
  }
  const std::size_t size = std::size_t{4} * (bytes[0] & 0x0F);
  return size >= ip_header_bytes && size <= bytes.size() ? size : 0;
}

IpHeader load_ip_header(Bytes bytes) {
  return {.from = Ipv4{load32(bytes, 12)},
          .to = Ipv4{load32(bytes, 16)},
          .protocol = Protocol{bytes[9]},
          .hop_limit = bytes[8]};
}

// A mapped address would pass for an IPv4 peer, with that peer's rights.
std::optional<IpHeader> load_ip6_header(Bytes bytes) {
  if (bytes.size() < ip6_header_bytes || bytes[0] >> 4 != 6) {
    return std::nullopt;
  }
  const IpHeader header{load_ip6(bytes, 8), load_ip6(bytes, 24), Protocol{bytes[6]}, bytes[7]};
  return header.from.is_v4() || header.to.is_v4() ? std::nullopt : std::optional{header};
}

// RFC 8200, 4.2: an option's two highest bits say whether a receiver that does not know it may skip it.
bool may_skip_options(Bytes options) {
  while (!options.empty()) {
    const bool is_one_byte = options[0] == 0;
    if (!is_one_byte && (options[0] >> 6 != 0 || options.size() < 2 || options.size() - 2 < options[1])) {
      return false;
    }
    options = options.subspan(is_one_byte ? 1 : 2 + options[1]);
  }
  return true;
}

std::optional<IcmpErrorKind> icmp_error_kind(std::uint8_t type, std::uint8_t code) {
  constexpr std::uint8_t unreachable = 3;
  constexpr std::uint8_t time_exceeded = 11;
  constexpr std::uint8_t no_such_protocol = 2;
  constexpr std::uint8_t no_such_port = 3;
  constexpr std::uint8_t needs_fragments = 4;
  if (type == unreachable && code == needs_fragments) {
    return IcmpErrorKind::too_big;
  }
  if (type == unreachable && (code == no_such_protocol || code == no_such_port)) {
    return IcmpErrorKind::refused;
  }
  return type == unreachable || type == time_exceeded ? std::optional{IcmpErrorKind::unreachable} : std::nullopt;
}

std::optional<IcmpErrorKind> icmp6_error_kind(std::uint8_t type, std::uint8_t code) {
  constexpr std::uint8_t unreachable = 1;
  constexpr std::uint8_t too_big = 2;
  constexpr std::uint8_t time_exceeded = 3;
  constexpr std::uint8_t no_such_port = 4;
  if (type == too_big) {
    return IcmpErrorKind::too_big;
  }
  if (type == unreachable && code == no_such_port) {
    return IcmpErrorKind::refused;
  }
  return type == unreachable || type == time_exceeded ? std::optional{IcmpErrorKind::unreachable} : std::nullopt;
}

// The start of a packet, as an ICMP error quotes it.
std::optional<IpPacket> parse_quoted(Bytes bytes, bool is_v4) {
  if (is_v4) {
    const std::size_t size = ip_header_size(bytes);
    return size == 0 ? std::nullopt : std::optional{IpPacket{load_ip_header(bytes), bytes.subspan(size)}};
  }
  const std::optional<IpHeader> header = load_ip6_header(bytes);
  return header ? std::optional{IpPacket{*header, bytes.subspan(ip6_header_bytes)}} : std::nullopt;
}

void write_ip6(std::uint8_t* frame, const IpHeader& header, std::size_t payload_bytes) {
  std::uint8_t* at = put16(put32(frame + ethernet_header_bytes, 0x6000'0000), payload_bytes);
  at = put16(at, std::to_underlying(header.protocol) << 8 | header.hop_limit);
  put_ip6(put_ip6(at, header.from), header.to);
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

std::expected<IpPacket, Fault> parse_ip6(Bytes bytes) {
  if (bytes.size() < ip6_header_bytes || bytes.size() - ip6_header_bytes < load16(bytes, 4)) {
    return std::unexpected(Fault::truncated);
  }
  std::optional<IpHeader> header = load_ip6_header(bytes);
  if (!header) {
    return std::unexpected(Fault::bad_ip_header);
  }
  Bytes rest = bytes.subspan(ip6_header_bytes, load16(bytes, 4));
  for (int count = 0; header->protocol == Protocol::hop_options || header->protocol == Protocol::destination_options;
       ++count) {
    const std::size_t size = rest.size() < 2 ? SIZE_MAX : std::size_t{8} * (rest[1] + 1);
    const bool is_misplaced = count == option_headers_max || (count > 0 && header->protocol == Protocol::hop_options);
    if (is_misplaced || size > rest.size() || !may_skip_options(rest.first(size).subspan(2))) {
      return std::unexpected(Fault::bad_ip_header);
    }
    header->protocol = Protocol{rest[0]};
    rest = rest.subspan(size);
  }
  if (header->protocol == Protocol::fragment) {
    return std::unexpected(Fault::fragment);
  }
  return IpPacket{*header, rest};
}

std::expected<Datagram, Fault> parse_udp(const IpPacket& packet, bool checksum_is_trusted) {
  const std::size_t size = packet.payload.size() < udp_header_bytes ? 0 : load16(packet.payload, 4);
  if (size < udp_header_bytes || size > packet.payload.size()) {
    return std::unexpected(Fault::truncated);
  }
  const Bytes bytes = packet.payload.first(size);
  const bool has_checksum = load16(bytes, 6) != 0;  // Only IPv4 may do without.
  if (!checksum_is_trusted &&
      (has_checksum ? pseudo_header_sum(packet.header, size).add(bytes).finish() != 0 : !packet.header.to.is_v4())) {
    return std::unexpected(Fault::bad_checksum);
  }
  return Datagram{load16(bytes, 0), load16(bytes, 2), bytes.subspan(udp_header_bytes)};
}

bool is_echo_request(const IpPacket& packet) {
  return packet.payload.size() >= icmp_header_bytes &&
         load16(packet.payload, 0) == (packet.header.to.is_v4() ? icmp_echo_request : icmp6_echo_request);
}

std::expected<IcmpError, Fault> parse_icmp_error(const IpPacket& packet) {
  const Bytes icmp = packet.payload;
  const bool is_v4 = packet.header.to.is_v4();
  if (icmp.size() < icmp_header_bytes) {
    return std::unexpected(Fault::truncated);
  }
  const std::optional<IcmpErrorKind> error_kind =
      is_v4 ? icmp_error_kind(icmp[0], icmp[1]) : icmp6_error_kind(icmp[0], icmp[1]);
  if (!error_kind) {
    return std::unexpected(Fault::unknown_protocol);
  }
  const std::optional<IpPacket> ours = parse_quoted(icmp.subspan(icmp_header_bytes), is_v4);
  if (!ours || ours->payload.size() < quoted_transport_bytes) {
    return std::unexpected(Fault::bad_icmp);
  }
  if (ours->header.protocol != Protocol::tcp && ours->header.protocol != Protocol::udp) {
    return std::unexpected(Fault::unknown_protocol);
  }
  return IcmpError{.error_kind = *error_kind,
                   .protocol = ours->header.protocol,
                   .local = ours->header.from,
                   .flow = {.remote = ours->header.to,
                            .remote_port = load16(ours->payload, 2),
                            .local_port = load16(ours->payload, 0)},
                   .sequence = load32(ours->payload, 4),
                   .mtu = is_v4 || load16(icmp, 4) == 0 ? load16(icmp, 6) : std::uint16_t{UINT16_MAX}};
}

bool is_icmp(const IpHeader& header) {
  return header.protocol == (header.to.is_v4() ? Protocol::icmp : Protocol::icmp6);
}

Checksum icmp_sum(const IpHeader& header, std::size_t message_bytes) {
  return header.to.is_v4() ? Checksum{} : pseudo_header_sum(header, message_bytes);
}

// The prefix of a mapped address is zero in ones' complement, so one sum serves IPv4 and IPv6.
Checksum pseudo_header_sum(const IpHeader& header, std::size_t payload_bytes) {
  Checksum sum;
  for (std::size_t word = 0; word < header.to.words.size(); ++word) {
    sum.add_number(header.from.words[word]).add_number(header.to.words[word]);
  }
  return sum.add_number(std::to_underlying(header.protocol)).add_number(static_cast<std::uint32_t>(payload_bytes));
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
  if (!header.to.is_v4()) {
    write_ip6(frame, header, payload_bytes);
    return;
  }
  const std::uint32_t version_and_size = 0x4500'0000U | static_cast<std::uint32_t>(ip_header_bytes + payload_bytes);
  const std::uint32_t hops_and_protocol = header.hop_limit << 8 | std::to_underlying(header.protocol);
  Checksum checksum;
  checksum.add_number(version_and_size).add_number(do_not_fragment).add_number(hops_and_protocol);
  checksum.add_number(std::to_underlying(header.from.v4())).add_number(std::to_underlying(header.to.v4()));
  std::uint8_t* at = put32(frame + ethernet_header_bytes, version_and_size);
  at = put32(at, do_not_fragment);
  at = put16(put16(at, hops_and_protocol), checksum.finish());
  put(put(at, header.from.v4()), header.to.v4());
}

void write_udp(std::uint8_t* frame, const IpHeader& header, const Datagram& datagram) {
  std::uint8_t* const start = frame + transport_offset_to(header.to);
  const std::size_t size = udp_header_bytes + datagram.payload.size();
  std::uint8_t* const checksum_at = put16(put16(put16(start, datagram.from_port), datagram.to_port), size);
  const std::uint16_t checksum =
      pseudo_header_sum(header, size).add({start, checksum_at}).add(datagram.payload).finish();
  put16(checksum_at, checksum == 0 ? UINT16_MAX : checksum);  // Zero would mean that there is none.
}

void write_echo_reply(std::uint8_t* frame, const IpHeader& header, Bytes request) {
  const Bytes echoed = request.subspan(4);
  const std::uint16_t kind = header.to.is_v4() ? 0 : icmp6_echo_reply;
  const std::uint16_t checksum = icmp_sum(header, request.size()).add_number(kind).add(echoed).finish();
  copy_bytes(put16(put16(frame + transport_offset_to(header.to), kind), checksum), echoed.first(4));
}

}  // namespace ternmq::net
