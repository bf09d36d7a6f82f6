// The wire formats of Ethernet, ARP, IPv4, IPv6, UDP, and ICMP's echoes and errors. What is parsed borrows the frame.
#pragma once
#include <cstdint>
#include <expected>
#include <utility>

#include "base/bytes.hpp"
#include "net/wire/checksum.hpp"
#include "net/wire/counters.hpp"
#include "net/wire/types.hpp"

namespace ternmq::net {

inline constexpr std::size_t ethernet_header_bytes = 14;
inline constexpr std::size_t ip_header_bytes = 20;
inline constexpr std::size_t transport_offset = ethernet_header_bytes + ip_header_bytes;
inline constexpr std::size_t ip6_header_bytes = 40;
inline constexpr std::size_t transport_offset6 = ethernet_header_bytes + ip6_header_bytes;
inline constexpr std::size_t arp_frame_bytes = 42;
inline constexpr std::size_t icmp_header_bytes = 8;
inline constexpr std::size_t udp_header_bytes = 8;
inline constexpr std::uint16_t mtu_min = 576;
inline constexpr std::uint16_t mtu_min6 = 1280;
inline constexpr Mac broadcast_mac{0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};
inline constexpr Ipv4 broadcast_address{UINT32_MAX};

inline std::size_t transport_offset_to(const Ip& peer) { return peer.is_v4() ? transport_offset : transport_offset6; }

// The caller has checked the length.
inline std::uint16_t load16(Bytes bytes, std::size_t at) {
  return static_cast<std::uint16_t>(bytes[at] << 8 | bytes[at + 1]);
}
inline std::uint32_t load32(Bytes bytes, std::size_t at) {
  return std::uint32_t{load16(bytes, at)} << 16 | load16(bytes, at + 2);
}
inline Ip load_ip6(Bytes bytes, std::size_t at) {
  return {load32(bytes, at), load32(bytes, at + 4), load32(bytes, at + 8), load32(bytes, at + 12)};
}
inline Mac load_mac(Bytes bytes, std::size_t at) {
  Mac mac;
  copy_bytes(mac.data(), bytes.subspan(at, mac.size()));
  return mac;
}

// These return the end of what they wrote.
inline std::uint8_t* put16(std::uint8_t* to, std::size_t number) {
  to[0] = static_cast<std::uint8_t>(number >> 8);
  to[1] = static_cast<std::uint8_t>(number);
  return to + 2;
}
inline std::uint8_t* put32(std::uint8_t* to, std::uint32_t number) { return put16(put16(to, number >> 16), number); }
inline std::uint8_t* put(std::uint8_t* to, Ipv4 address) { return put32(to, std::to_underlying(address)); }
inline std::uint8_t* put_ip6(std::uint8_t* to, const Ip& address) {
  return put32(put32(put32(put32(to, address.words[0]), address.words[1]), address.words[2]), address.words[3]);
}

enum class EtherType : std::uint16_t { ipv4 = 0x0800, arp = 0x0806, ipv6 = 0x86DD };
enum class Protocol : std::uint8_t {
  hop_options = 0,
  icmp = 1,
  tcp = 6,
  udp = 17,
  fragment = 44,
  icmp6 = 58,
  destination_options = 60,
};

struct Ethernet {
  Mac to{};
  Mac from{};
  EtherType type{};
  Bytes payload;
};

struct Arp {
  bool is_request = false;
  Mac sender_mac{};
  Ipv4 sender{};
  Mac target_mac{};
  Ipv4 target{};
};

// The version is that of `to`.
struct IpHeader {
  Ip from;
  Ip to;
  Protocol protocol{};
  std::uint8_t hop_limit = 64;
};

struct IpPacket {
  IpHeader header;
  Bytes payload;
};

struct Datagram {
  std::uint16_t from_port = 0;
  std::uint16_t to_port = 0;
  Bytes payload;
};

enum class IcmpErrorKind : std::uint8_t { too_big, refused, unreachable };

// An ICMP error about a TCP segment or a datagram that we sent.
struct IcmpError {
  IcmpErrorKind error_kind{};
  Protocol protocol{};
  Ip local;
  Flow flow;
  std::uint32_t sequence = 0;
  std::uint16_t mtu = 0;
};

[[nodiscard]] std::expected<Ethernet, Fault> parse_ethernet(Bytes frame);
[[nodiscard]] std::expected<Arp, Fault> parse_arp(Bytes bytes);
[[nodiscard]] std::expected<IpPacket, Fault> parse_ip(Bytes bytes);
// Skips hop-by-hop and destination options. Neither address of the result is a mapped IPv4 one.
[[nodiscard]] std::expected<IpPacket, Fault> parse_ip6(Bytes bytes);
[[nodiscard]] std::expected<Datagram, Fault> parse_udp(const IpPacket& packet, bool checksum_is_trusted);
// These two take a packet of its version's ICMP, and leave the checksum to the caller.
[[nodiscard]] bool is_echo_request(const IpPacket& packet);
[[nodiscard]] std::expected<IcmpError, Fault> parse_icmp_error(const IpPacket& packet);
[[nodiscard]] bool is_icmp(const IpHeader& header);
// ICMPv6 covers a pseudo-header, and ICMP does not.
Checksum icmp_sum(const IpHeader& header, std::size_t message_bytes);

Checksum pseudo_header_sum(const IpHeader& header, std::size_t payload_bytes);

void write_ethernet(std::uint8_t* frame, const Mac& to, const Mac& from, EtherType type);
// These write at their place in the frame, behind the headers of the layers below.
void write_arp(std::uint8_t* frame, const Arp& arp);
void write_ip(std::uint8_t* frame, const IpHeader& header, std::size_t payload_bytes);
void write_udp(std::uint8_t* frame, const IpHeader& header, const Datagram& datagram);
void write_echo_reply(std::uint8_t* frame, const IpHeader& header, Bytes request);

}  // namespace ternmq::net
