// A scripted IPv6 router. It writes the wire by offset, apart from the stack's own code.
#pragma once
#include "net/host.hpp"

namespace ternmq::net::test {

inline Frame prefix_option(const std::string& network, std::uint32_t valid_s = 86'400,
                           std::uint32_t preferred_s = 14'400, std::uint8_t flags = 0xC0, std::uint8_t bits = 64) {
  Frame option(32);
  copy_bytes(option.data(), Frame{3, 4, bits, flags});
  put32(put32(&option[4], valid_s), preferred_s);
  put_ip6(&option[16], any_ip(network));
  return option;
}

inline Frame mtu_option(std::uint16_t mtu) {
  Frame option{5, 1, 0, 0, 0, 0, 0, 0};
  put16(&option[6], mtu);
  return option;
}

inline Frame name_server_option(const std::string& server, std::uint32_t valid_s) {
  Frame option(24);
  put_ip6(put32(put32(option.data(), 0x1903'0000), valid_s), any_ip(server));
  return option;
}

struct Advertisement {
  Frame options;
  std::uint16_t routes_for_s = 1800;
  Ip from = gateway_address6;
  std::uint8_t flags = 0;
  std::uint8_t hop_limit = 255;

  [[nodiscard]] Frame message() const {
    Frame head(16);
    put16(copy_bytes(head.data(), Frame{134, 0, 0, 0, 64, flags}), routes_for_s);
    return joined({head, Frame{1, 1}, gateway_mac, options});
  }
  [[nodiscard]] Frame frame() const { return icmp_frame(from, message(), any_ip("ff02::1"), hop_limit); }
};

}  // namespace ternmq::net::test
