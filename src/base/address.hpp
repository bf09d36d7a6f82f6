// IP addresses and networks, with their text forms, for code that has no socket library.
#pragma once
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ternmq {

// IPv4 is held in its IPv6-mapped form, so one comparison serves both.
struct Address {
  std::array<std::uint8_t, 16> bytes{};

  static Address v4(std::array<std::uint8_t, 4> octets);
  [[nodiscard]] bool is_v4() const;
  bool operator==(const Address&) const = default;
};

struct Endpoint {
  Address address;
  std::uint16_t port = 0;
};

struct Network {
  Address base;
  unsigned prefix_bits = 128;  // Of the 128-bit form.

  [[nodiscard]] bool contains(const Address& address) const;
  // The prefix as people write it: at most 32 for IPv4.
  [[nodiscard]] unsigned written_prefix_bits() const { return base.is_v4() ? prefix_bits - 96 : prefix_bits; }
  bool operator==(const Network&) const = default;
};

[[nodiscard]] std::optional<Address> parse_address(std::string_view text);
// "10.0.0.0/24", or a single address. Bits past the prefix must be zero.
[[nodiscard]] std::optional<Network> parse_network(std::string_view text);

std::string to_string(const Address& address);
std::string to_string(const Network& network);
std::string to_string(const Endpoint& endpoint);

}  // namespace ternmq
