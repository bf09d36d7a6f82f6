#include "base/address.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/text.hpp"

namespace ternmq {
namespace {

constexpr std::size_t v4_offset = 12;

Address masked(Address address, unsigned prefix_bits) {
  for (std::uint8_t& byte : address.bytes) {
    const unsigned kept = std::min(prefix_bits, 8U);
    byte &= static_cast<std::uint8_t>(0xFF00U >> kept);
    prefix_bits -= kept;
  }
  return address;
}

std::optional<std::array<std::uint8_t, 4>> parse_octets(std::string_view text) {
  const auto parts = split(text, '.');
  std::array<std::uint8_t, 4> octets{};
  if (parts.size() != octets.size()) {
    return std::nullopt;
  }
  for (std::size_t i = 0; i < octets.size(); ++i) {
    const auto octet = parse_number<std::uint8_t>(parts[i]);
    if (!octet || (parts[i].size() > 1 && parts[i].front() == '0')) {  // Some tools read 010 as octal.
      return std::nullopt;
    }
    octets[i] = *octet;
  }
  return octets;
}

// One side of an IPv6 address's "::".
std::optional<std::vector<std::uint8_t>> parse_groups(std::string_view text, bool ends_address) {
  std::vector<std::uint8_t> bytes;
  if (text.empty()) {
    return bytes;
  }
  const auto parts = split(text, ':');
  for (const std::string_view& part : parts) {
    if (const auto group = parse_number<std::uint16_t>(part, 16); group && part.size() <= 4) {
      bytes.push_back(static_cast<std::uint8_t>(*group >> 8));
      bytes.push_back(static_cast<std::uint8_t>(*group));
    } else if (const auto octets = parse_octets(part); octets && ends_address && &part == &parts.back()) {
      bytes.insert(bytes.end(), octets->begin(), octets->end());
    } else {
      return std::nullopt;
    }
  }
  return bytes;
}

std::optional<Address> parse_v6(std::string_view text) {
  const std::size_t gap = text.find("::");
  const bool has_gap = gap != std::string_view::npos;
  const auto head = parse_groups(text.substr(0, gap), !has_gap);
  const auto tail = parse_groups(has_gap ? text.substr(gap + 2) : "", true);
  Address address;
  if (!head || !tail) {
    return std::nullopt;
  }
  const std::size_t given = head->size() + tail->size();
  if (has_gap ? given >= address.bytes.size() : given != address.bytes.size()) {
    return std::nullopt;
  }
  std::ranges::copy(*head, address.bytes.begin());
  std::ranges::copy_backward(*tail, address.bytes.end());
  return address;
}

std::string format_v6(const Address& address) {
  std::array<unsigned, 8> groups{};
  std::size_t gap_end = 0;
  std::size_t gap_size = 1;  // RFC 5952 leaves a lone zero group as it is.
  for (std::size_t i = 0, zeros = 0; i < groups.size(); ++i) {
    groups[i] = address.bytes[2 * i] * 256U + address.bytes[2 * i + 1];
    zeros = groups[i] == 0 ? zeros + 1 : 0;
    if (zeros > gap_size) {
      gap_size = zeros;
      gap_end = i + 1;
    }
  }
  std::string text;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (i + gap_size == gap_end) {
      text += "::";
    } else if (i >= gap_end || i + gap_size < gap_end) {
      text += fmt::format("{}{:x}", i == 0 || i == gap_end ? "" : ":", groups[i]);
    }
  }
  return text;
}

}  // namespace

Address Address::v4(std::array<std::uint8_t, 4> octets) {
  return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF, octets[0], octets[1], octets[2], octets[3]}};
}

bool Address::is_v4() const { return masked(*this, 8 * v4_offset) == v4({}); }

bool Network::contains(const Address& address) const {
  return address.is_v4() == base.is_v4() && masked(address, prefix_bits) == base;
}

std::optional<Address> parse_address(std::string_view text) {
  if (const auto octets = parse_octets(text)) {
    return Address::v4(*octets);
  }
  return parse_v6(text);
}

std::optional<Network> parse_network(std::string_view text) {
  const std::size_t slash = text.find('/');
  const auto base = parse_address(text.substr(0, slash));
  if (!base) {
    return std::nullopt;
  }
  if (slash == std::string_view::npos) {
    return Network{.base = *base};
  }
  const auto written = parse_number<std::uint8_t>(text.substr(slash + 1));
  if (!written) {
    return std::nullopt;
  }
  const unsigned prefix_bits = *written + (text.contains(':') ? 0U : 96U);
  if (prefix_bits > 128 || masked(*base, prefix_bits) != *base) {
    return std::nullopt;
  }
  return Network{*base, prefix_bits};
}

std::string to_string(const Address& address) {
  const auto& bytes = address.bytes;
  return address.is_v4() ? fmt::format("{}.{}.{}.{}", bytes[12], bytes[13], bytes[14], bytes[15]) : format_v6(address);
}

std::string to_string(const Network& network) {
  return fmt::format("{}/{}", to_string(network.base), network.written_prefix_bits());
}

std::string to_string(const Endpoint& endpoint) {
  if (endpoint.address == Address{} && endpoint.port == 0) {  // The peer of a Unix socket.
    return "local";
  }
  const std::string address = to_string(endpoint.address);
  return endpoint.address.is_v4() ? fmt::format("{}:{}", address, endpoint.port)
                                  : fmt::format("[{}]:{}", address, endpoint.port);
}

}  // namespace ternmq
