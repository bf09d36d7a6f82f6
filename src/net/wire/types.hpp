// Addresses, flows and routes.
#pragma once
#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/address.hpp"
#include "base/keyed_hash.hpp"

namespace ternmq::net {

using Mac = std::array<std::uint8_t, 6>;

// In host byte order. Zero is no address.
enum class Ipv4 : std::uint32_t {};

// The machine has at most one address of each scope, and uses the one of the peer's scope as the source.
enum class Scope : std::uint8_t { ipv4, link_local, ipv6 };
inline constexpr std::array all_scopes{Scope::ipv4, Scope::link_local, Scope::ipv6};

// An address of either version, with IPv4 in its mapped form. All zero is no address.
struct Ip {
  constexpr Ip() = default;
  constexpr Ip(Ipv4 address) : words{0, 0, 0xFFFF, std::to_underlying(address)} {}
  constexpr Ip(std::uint32_t first, std::uint32_t second, std::uint32_t third, std::uint32_t fourth)
      : words{first, second, third, fourth} {}

  bool operator==(const Ip& other) const {
    return words[3] == other.words[3] && words[2] == other.words[2] && words[1] == other.words[1] &&
           words[0] == other.words[0];
  }
  [[nodiscard]] bool is_v4() const { return words[2] == 0xFFFF && (words[0] | words[1]) == 0; }
  [[nodiscard]] Ipv4 v4() const { return Ipv4{words[3]}; }
  // These three are about IPv6 alone.
  [[nodiscard]] bool is_link_local() const { return (words[0] & 0xFFC0'0000) == 0xFE80'0000; }
  [[nodiscard]] bool is_unique_local() const { return (words[0] & 0xFE00'0000) == 0xFC00'0000; }
  [[nodiscard]] bool is_group() const { return words[0] >> 24 == 0xFF; }

  [[nodiscard]] Scope scope() const {
    if (is_v4()) {
      return Scope::ipv4;
    }
    return is_link_local() ? Scope::link_local : Scope::ipv6;
  }

  std::array<std::uint32_t, 4> words{};  // Each in host byte order.
};

Address to_address(const Ip& address);
Ip to_ip(const Address& address);
// The address must be an IPv4 one.
Ipv4 to_ipv4(const Address& address);
std::string describe(const Ip& address);
// Whether one machine on a network can have it: not zero, loopback, multicast or broadcast.
[[nodiscard]] bool is_host(Ipv4 address);
[[nodiscard]] bool is_host(const Ip& address);
[[nodiscard]] Ipv4 network_of(Ipv4 address, unsigned prefix_bits);

// Identifies a TCP connection or a UDP exchange. The local address follows from the peer's scope, so it is left out.
struct Flow {
  Ip remote;
  std::uint16_t remote_port = 0;
  std::uint16_t local_port = 0;

  bool operator==(const Flow&) const = default;
};

// For IPv4 it reads only the last 8 bytes, which is the hash's quickest case.
inline std::uint64_t hash_of(const Flow& flow, const KeyedHash& hash) {
  static_assert(std::has_unique_object_representations_v<Flow>);
  const std::string_view bytes(reinterpret_cast<const char*>(&flow), sizeof(flow));
  return hash(flow.remote.is_v4() ? bytes.substr(sizeof(flow) - 8) : bytes);
}

inline constexpr std::size_t name_servers_max = 4;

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
  std::vector<Ip> name_servers;

  bool operator==(const Addressing&) const = default;
};

// An IPv6 network. Bits past the prefix do not count.
struct Prefix {
  Ip address;
  std::uint8_t bits = 0;

  bool operator==(const Prefix&) const = default;
  [[nodiscard]] bool contains(const Ip& other) const;
};

struct Addressing6 {
  Ip link_local;
  Ip address;  // Never without the link-local one.
  std::vector<Prefix> on_link;
  Ip gateway;  // Always on the link, whatever the prefixes say.
  std::uint16_t mtu = 1500;
  std::vector<Ip> name_servers;

  bool operator==(const Addressing6&) const = default;
};

struct Addresses {
  Addressing v4;
  Addressing6 v6;

  // No address if the machine has none.
  [[nodiscard]] Ip own(Scope scope) const {
    if (scope == Scope::ipv4) {
      return v4.address == Ipv4{} ? Ip{} : Ip{v4.address};
    }
    return scope == Scope::link_local ? v6.link_local : v6.address;
  }
};

// As in "10.0.0.5/24, gateway 10.0.0.1, MTU 1500".
std::string describe(const Addressing& addressing);

}  // namespace ternmq::net
