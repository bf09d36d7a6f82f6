#include "net/types.hpp"

#include <fmt/core.h>

#include "net/wire.hpp"

namespace ternmq::net {

Address to_address(Ipv4 address) {
  std::array<std::uint8_t, 4> octets{};
  put(octets.data(), address);
  return Address::v4(octets);
}

Ipv4 to_ipv4(const Address& address) { return Ipv4{load32(address.bytes, 12)}; }

bool is_host(Ipv4 address) {
  const std::uint32_t first_octet = std::to_underlying(address) >> 24;
  return first_octet != 0 && first_octet != 127 && first_octet / 16 != 14 && address != broadcast_address;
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
