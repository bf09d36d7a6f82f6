// The names of things on an IPv4 network.
#pragma once
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/address.hpp"

namespace ternmq::net {

using Mac = std::array<std::uint8_t, 6>;

// In host byte order. Zero is no address.
enum class Ipv4 : std::uint32_t {};

Address to_address(Ipv4 address);
// The address must be an IPv4 one.
Ipv4 to_ipv4(const Address& address);
// Whether one machine on a network can have it: not zero, loopback, multicast or broadcast.
[[nodiscard]] bool is_host(Ipv4 address);
[[nodiscard]] Ipv4 network_of(Ipv4 address, unsigned prefix_bits);

// Names a TCP connection. The machine has one address, so that is left out.
struct Flow {
  Ipv4 remote{};
  std::uint16_t remote_port = 0;
  std::uint16_t local_port = 0;

  bool operator==(const Flow&) const = default;
};

struct Route {
  Ipv4 network{};
  std::uint8_t prefix_bits = 0;
  Ipv4 gateway{};  // None for a network on the link. A gateway is always on the link, whatever the prefix says.

  bool operator==(const Route&) const = default;
};

struct Addressing {
  Ipv4 address{};
  std::uint8_t prefix_bits = 32;
  std::vector<Route> routes;
  std::uint16_t mtu = 1500;

  bool operator==(const Addressing&) const = default;
};

// As in "10.0.0.5/24, gateway 10.0.0.1, MTU 1500".
std::string describe(const Addressing& addressing);

}  // namespace ternmq::net
