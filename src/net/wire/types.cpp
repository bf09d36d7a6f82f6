#include "net/wire/types.hpp"

#include <fmt/core.h>

#include "net/wire/wire.hpp"

namespace ternmq::net {

Address to_address(const Ip& address) {
  Address converted;
  put_ip6(converted.bytes.data(), address);
  return converted;
}

Ip to_ip(const Address& address) { return load_ip6(address.bytes, 0); }

std::string describe(const Ip& address) { return to_string(to_address(address)); }

Ipv4 to_ipv4(const Address& address) { return Ipv4{load32(address.bytes, 12)}; }

bool is_host(Ipv4 address) {
  const std::uint32_t first_octet = std::to_underlying(address) >> 24;
  return first_octet != 0 && first_octet != 127 && first_octet / 16 != 14 && address != broadcast_address;
}

bool is_host(const Ip& address) {
  return address.is_v4() ? is_host(address.v4()) : address.words[0] != 0 && !address.is_group();
}

bool Prefix::contains(const Ip& other) const {
  unsigned bits_left = bits;
  for (std::size_t word = 0; word < other.words.size(); ++word) {
    if (network_of(Ipv4{address.words[word] ^ other.words[word]}, bits_left) != Ipv4{}) {
      return false;
    }
    bits_left -= std::min(bits_left, 32U);
  }
  return true;
}

Ipv4 network_of(Ipv4 address, unsigned prefix_bits) {
  return prefix_bits >= 32 ? address : Ipv4{std::to_underlying(address) & ~(UINT32_MAX >> prefix_bits)};
}

std::string describe(const Addressing& addressing) {
  std::string gateway = "no gateway";
  for (const Route& route : addressing.routes) {
    if (route.prefix_bits == 0 && route.gateway != Ipv4{}) {
      gateway = "gateway " + to_string(to_address(route.gateway));
      break;
    }
  }
  return fmt::format("{}/{}, {}, MTU {}", to_string(to_address(addressing.address)), addressing.prefix_bits, gateway,
                     addressing.mtu);
}

}  // namespace ternmq::net
