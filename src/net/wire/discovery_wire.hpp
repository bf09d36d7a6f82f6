// The wire formats of neighbour and router discovery (RFC 4861, RFC 8106) and of MLD (RFC 2710, RFC 3810).
#pragma once
#include <chrono>
#include <optional>
#include <vector>

#include "net/wire/wire.hpp"

namespace ternmq::net {

inline constexpr Ip all_nodes{0xFF02'0000, 0, 0, 1};

// ICMPv6's types.
enum class Control : std::uint8_t {
  group_query = 130,
  old_group_report = 131,
  router_solicitation = 133,
  router_advertisement = 134,
  neighbour_solicitation = 135,
  neighbour_advertisement = 136,
  group_report = 143,
};

// The address's solicited-node multicast group.
inline Ip solicited_group(const Ip& address) { return {0xFF02'0000, 0, 1, address.words[3] | 0xFF00'0000}; }
inline bool is_group_mac(const Mac& mac) { return mac[0] == 0x33 && mac[1] == 0x33; }
Mac mac_of_group(const Ip& group);

struct NeighbourMessage {
  bool is_solicitation = false;
  bool is_solicited = false;
  bool overrides = false;
  Ip target;
  std::optional<Mac> card;  // The sender's MAC in a solicitation, and the target's in an advertisement.
};

struct RouterAdvertisement {
  static constexpr std::size_t prefixes_max = 16;

  struct Offer {
    Prefix prefix;
    bool is_on_link = false;
    bool gives_addresses = false;
    std::chrono::seconds valid_for{};
    std::chrono::seconds preferred_for{};
  };

  struct NameServer {
    Ip address;
    std::chrono::seconds valid_for{};
  };

  std::chrono::seconds routes_for{};
  int preference = 0;  // RFC 4191: -1, 0 or 1.
  std::optional<Mac> card;
  std::uint32_t mtu = 0;
  std::vector<Offer> offers;
  std::vector<NameServer> name_servers;
};

struct GroupQuery {
  Ip group;  // None for all groups.
  std::chrono::milliseconds response_delay_max{};
  bool is_old = false;  // Of MLD's first version.
};

// These make the checks that the RFCs ask of a receiver, except for the checksum.
[[nodiscard]] std::optional<NeighbourMessage> parse_neighbour_message(const IpPacket& packet);
[[nodiscard]] std::optional<RouterAdvertisement> parse_router_advertisement(const IpPacket& packet);
[[nodiscard]] std::optional<GroupQuery> parse_group_query(const IpPacket& packet);

// A packet whose checksum is finished.
struct ControlPacket {
  IpHeader header;
  std::array<std::uint8_t, 40> room{};
  std::size_t size = 0;

  [[nodiscard]] Bytes payload() const { return {room.data(), size}; }
};

enum class Report : std::uint8_t { old_version = 0, still_member = 2, has_joined = 4 };

ControlPacket write_neighbour_message(const Ip& from, const Ip& to, const NeighbourMessage& message);
ControlPacket write_router_solicitation(const Ip& from, const Mac& card);
ControlPacket write_group_report(const Ip& from, const Ip& group, Report report);

}  // namespace ternmq::net
