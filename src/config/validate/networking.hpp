// Checks the [network] section, and the listeners for a unikernel, which has one IPv4 address, one IPv6 address and no
// loopback.
#pragma once
#include <optional>
#include <string>
#include <string_view>

#include "config/validate/strict_rules.hpp"

namespace ternmq::config {

inline constexpr std::uint32_t mtu_min = 576;
inline constexpr std::uint32_t mtu_max = 9000;
inline constexpr std::uint32_t mtu_min6 = 1280;
inline constexpr std::size_t name_servers_max = 4;

struct HostAddress {
  Address address;
  unsigned prefix_bits = 0;  // Up to 32, or 128 for IPv6.
};

// "203.0.113.7/24": IPv4, and always with a prefix.
[[nodiscard]] std::optional<HostAddress> parse_host_address(std::string_view text);
// "2001:db8::7/64".
[[nodiscard]] std::optional<HostAddress> parse_host_address6(std::string_view text);

// What a command line sets in place of the file's values.
struct NetworkFlags {
  std::optional<NetworkMode> mode;
  std::optional<std::string> address;
  std::optional<std::string> gateway;
  std::optional<std::uint32_t> mtu;
};

// Applies the flags, and checks the result.
void complete_network(Networking& network, const KeyLocations& keys, const NetworkFlags& flags, Report& report);

// Whether the listener serves other machines over `Family::ipv4` or `Family::ipv6`, given a fitting address.
[[nodiscard]] bool serves_family(const Listener& listener, Family family);
// Whether it serves on this address of a unikernel. A host name in `bind` stands for all of them.
[[nodiscard]] bool listens_on(const Listener& listener, const Address& address);
// Whether clients could reach it on a unikernel: not on a Unix socket, on loopback only, or on IPv6 only while that is
// off.
[[nodiscard]] bool is_reachable_without_host(const Listener& listener, Ipv6Mode ipv6 = Ipv6Mode::automatic);

// `whole` is the location for an error that concerns no single listener.
void check_listeners_without_host(const Config& config, const Source& whole, Report& report);

}  // namespace ternmq::config
