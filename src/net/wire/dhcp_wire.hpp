// The wire format of DHCP, as a client sees it: RFC 2131, 2132, 3396 and 3442.
#pragma once
#include <array>
#include <chrono>
#include <optional>

#include "base/bytes.hpp"
#include "net/wire/types.hpp"

namespace ternmq::net {

inline constexpr std::uint16_t dhcp_server_port = 67;
inline constexpr std::uint16_t dhcp_client_port = 68;

enum class DhcpType : std::uint8_t { discover = 1, offer = 2, request = 3, ack = 5, nak = 6 };

// An address of zero is left out.
struct DhcpQuery {
  DhcpType type{};
  std::uint32_t id = 0;
  std::uint16_t elapsed_s = 0;
  Mac mac{};
  Ipv4 held{};
  Ipv4 wanted{};
  Ipv4 server{};
};

struct DhcpReply {
  DhcpType type{};
  std::uint32_t id = 0;
  Mac mac{};
  Ipv4 server{};
  Addressing addressing;
  std::optional<std::chrono::seconds> lease;
  std::optional<std::chrono::seconds> renew_after;
  std::optional<std::chrono::seconds> rebind_after;
};

// Some relays drop a shorter message.
using DhcpQueryBytes = std::array<std::uint8_t, 300>;

DhcpQueryBytes write_dhcp(const DhcpQuery& query);
[[nodiscard]] std::optional<DhcpReply> parse_dhcp(Bytes bytes);

}  // namespace ternmq::net
