// The [network] section, and what listeners can do on a unikernel, which has one IPv4 address and no loopback.
#pragma once
#include <optional>
#include <string>
#include <string_view>

#include "config/strict_rules.hpp"

namespace ternmq::config {

inline constexpr std::uint32_t mtu_min = 576;
inline constexpr std::uint32_t mtu_max = 9000;

struct HostAddress {
  Address address;
  unsigned prefix_bits = 0;  // 0 to 32.
};

// "203.0.113.7/24": IPv4, and always with a prefix.
[[nodiscard]] std::optional<HostAddress> parse_host_address(std::string_view text);

// What a command line sets in place of the file's values.
struct NetworkFlags {
  std::optional<NetworkMode> mode;
  std::optional<std::string> address;
  std::optional<std::string> gateway;
  std::optional<std::uint32_t> mtu;
};

// Applies the flags, and checks the result.
void complete_network(Networking& network, const WrittenKeys& keys, const NetworkFlags& flags, Report& report);

// False for a listener that is bound only to loopback or IPv6.
[[nodiscard]] bool is_reachable_without_host(const Listener& listener);

// `whole` is the place of what is wrong with no single listener.
void check_listeners_without_host(const Config& config, const Source& whole, Report& report);

}  // namespace ternmq::config
