// A scripted DHCP server. It reads and writes the wire by offset, apart from the stack's own code.
#pragma once
#include "net/host.hpp"

namespace ternmq::net::test {

struct DhcpQuestion {
  explicit DhcpQuestion(const Frame& frame) : header(ip_of(frame).header) {
    const Bytes bytes = parse_udp(ip_of(frame), false).value().payload;
    id = load32(bytes, 4);
    held = Ipv4{load32(bytes, 12)};
    for (std::size_t at = 240; bytes[at] != 255; at += 2 + bytes[at + 1]) {
      const Bytes value = bytes.subspan(at + 2, bytes[at + 1]);
      options[bytes[at]].assign(value.begin(), value.end());
    }
  }

  IpHeader header;
  std::uint32_t id = 0;
  Ipv4 held{};
  std::map<std::uint8_t, Frame> options;
};

enum class DhcpAnswer : std::uint8_t { offer = 2, ack = 5, nak = 6 };

// A /24 behind 10.0.0.1, for 1000 s.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
inline const Frame usual_lease{1, 4, 255, 255, 255, 0, 3, 4, 10, 0, 0, 1, 51, 4, 0, 0, 3, 232};

inline Frame dhcp_frame(DhcpAnswer answer, std::uint32_t id, const Frame& options, Ipv4 address = our_address,
                        const Frame& file_field = {}) {
  const Frame first_options{53, 1, std::to_underlying(answer), 54, 4, 10, 0, 0, 1};
  Frame message(240 + first_options.size() + options.size() + 1);
  put32(put32(message.data(), 0x0201'0600), id);
  put(&message[16], address);
  copy_bytes(&message[28], our_mac);
  copy_bytes(&message[108], file_field);
  *copy_bytes(copy_bytes(put32(&message[236], 0x6382'5363), first_options), options) = 255;
  const IpHeader header{gateway_address, address, Protocol::udp};
  Frame frame(transport_offset + udp_header_bytes + message.size());
  write_udp(frame.data(), header, {67, 68, message});
  copy_bytes(&frame[transport_offset + udp_header_bytes], message);
  return ip_frame(header, Bytes{frame}.subspan(transport_offset));
}

}  // namespace ternmq::net::test
