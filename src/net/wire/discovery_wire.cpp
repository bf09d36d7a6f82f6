#include "net/wire/discovery_wire.hpp"

#include <algorithm>

namespace ternmq::net {
namespace {

using std::chrono::seconds;

constexpr Ip all_routers{0xFF02'0000, 0, 0, 2};
constexpr Ip all_group_routers{0xFF02'0000, 0, 0, 0x16};
constexpr std::uint8_t unrouted_hop_limit = 255;  // Any router on the way would have lowered it.
constexpr std::size_t neighbour_message_bytes = 24;
constexpr std::size_t router_advertisement_bytes = 16;
constexpr std::size_t old_query_bytes = 24;
constexpr std::size_t query_bytes_min = 28;
constexpr std::uint8_t solicited_bit = 0x40;
constexpr std::uint8_t override_bit = 0x20;

enum class DiscoveryOption : std::uint8_t {
  source_link_address = 1,
  target_link_address = 2,
  prefix = 3,
  mtu = 5,
  name_servers = 25
};

bool is_from_the_link(const IpPacket& packet, std::size_t bytes_min) {
  return packet.header.hop_limit == unrouted_hop_limit && packet.payload.size() >= bytes_min && packet.payload[1] == 0;
}

// Each option comes whole, with its type and length. False if one is empty, or runs past the end.
template <typename Read>
bool for_each_option(Bytes rest, Read read) {
  while (!rest.empty()) {
    const std::size_t size = rest.size() < 2 ? 0 : std::size_t{8} * rest[1];
    if (size == 0 || size > rest.size()) {
      return false;
    }
    read(DiscoveryOption{rest[0]}, rest.first(size));
    rest = rest.subspan(size);
  }
  return true;
}

std::optional<Mac> card_in(Bytes option) {
  const bool is_one_card = option.size() == 8 && (option[2] & 1) == 0;
  return is_one_card ? std::optional{load_mac(option, 2)} : std::nullopt;
}

bool is_host6(const Ip& address) { return !address.is_v4() && is_host(address); }

void read_offer(Bytes option, RouterAdvertisement& into) {
  if (option.size() != 32 || into.offers.size() == RouterAdvertisement::prefixes_max) {
    return;
  }
  const Prefix prefix{load_ip6(option, 16), option[2]};
  if (prefix.bits <= 128 && is_host6(prefix.address) && !prefix.address.is_link_local()) {
    into.offers.push_back({.prefix = prefix,
                           .is_on_link = (option[3] & 0x80) != 0,
                           .gives_addresses = (option[3] & 0x40) != 0,
                           .valid_for = seconds{load32(option, 4)},
                           .preferred_for = seconds{load32(option, 8)}});
  }
}

void read_name_servers(Bytes option, RouterAdvertisement& into) {
  if (option.size() % 16 != 8) {
    return;
  }
  for (std::size_t at = 8; at < option.size() && into.name_servers.size() < name_servers_max; at += 16) {
    if (const Ip server = load_ip6(option, at); is_host6(server)) {
      into.name_servers.push_back({server, seconds{load32(option, 4)}});
    }
  }
}

std::uint8_t* put_type(std::uint8_t* at, Control type) {
  return put32(at, std::uint32_t{std::to_underlying(type)} << 24);
}

std::uint8_t* put_card(std::uint8_t* at, DiscoveryOption option, const Mac& card) {
  return copy_bytes(put16(at, std::to_underlying(option) << 8 | 1), card);
}

void seal(ControlPacket& packet, std::uint8_t* begin, const std::uint8_t* end) {
  const Bytes message(begin, end);
  packet.size = end - packet.room.data();
  put16(begin + 2,
        icmp_sum({packet.header.from, packet.header.to, Protocol::icmp6}, message.size()).add(message).finish());
}

}  // namespace

Mac mac_of_group(const Ip& group) {
  Mac mac{0x33, 0x33};
  put32(&mac[2], group.words[3]);
  return mac;
}

std::optional<NeighbourMessage> parse_neighbour_message(const IpPacket& packet) {
  if (!is_from_the_link(packet, neighbour_message_bytes)) {
    return std::nullopt;
  }
  const Bytes bytes = packet.payload;
  NeighbourMessage message{.is_solicitation = Control{bytes[0]} == Control::neighbour_solicitation,
                           .is_solicited = (bytes[4] & solicited_bit) != 0,
                           .overrides = (bytes[4] & override_bit) != 0,
                           .target = load_ip6(bytes, 8)};
  const bool has_sound_options =
      for_each_option(bytes.subspan(neighbour_message_bytes), [&](DiscoveryOption type, Bytes option) {
        if (type ==
            (message.is_solicitation ? DiscoveryOption::source_link_address : DiscoveryOption::target_link_address)) {
          message.card = card_in(option);
        }
      });
  const IpHeader& header = packet.header;
  const bool is_probe =
      message.is_solicitation && header.from == Ip{} && header.to == solicited_group(message.target) && !message.card;
  if (!has_sound_options || !is_host6(message.target) || (!is_probe && !is_host(header.from)) ||
      (!message.is_solicitation && message.is_solicited && header.to.is_group())) {
    return std::nullopt;
  }
  return message;
}

std::optional<RouterAdvertisement> parse_router_advertisement(const IpPacket& packet) {
  if (!is_from_the_link(packet, router_advertisement_bytes) || !packet.header.from.is_link_local()) {
    return std::nullopt;
  }
  const Bytes bytes = packet.payload;
  constexpr std::array preferences{0, 1, 0, -1};
  RouterAdvertisement found{.routes_for = seconds{load16(bytes, 6)}, .preference = preferences[bytes[5] >> 3 & 3]};
  const bool has_sound_options =
      for_each_option(bytes.subspan(router_advertisement_bytes), [&](DiscoveryOption type, Bytes option) {
        if (type == DiscoveryOption::source_link_address) {
          found.card = card_in(option);
        } else if (type == DiscoveryOption::mtu) {
          found.mtu = load32(option, 4);
        } else if (type == DiscoveryOption::prefix) {
          read_offer(option, found);
        } else if (type == DiscoveryOption::name_servers) {
          read_name_servers(option, found);
        }
      });
  return has_sound_options ? std::optional{std::move(found)} : std::nullopt;
}

std::optional<GroupQuery> parse_group_query(const IpPacket& packet) {
  const Bytes bytes = packet.payload;
  if (packet.header.hop_limit != 1 || !packet.header.from.is_link_local() ||
      (bytes.size() != old_query_bytes && bytes.size() < query_bytes_min)) {
    return std::nullopt;
  }
  // Larger codes stand for longer times, and an answer may always come sooner.
  return GroupQuery{
      .group = load_ip6(bytes, 8),
      .response_delay_max = std::chrono::milliseconds{std::min<std::uint16_t>(load16(bytes, 4), INT16_MAX)},
      .is_old = bytes.size() == old_query_bytes};
}

ControlPacket write_neighbour_message(const Ip& from, const Ip& to, const NeighbourMessage& message) {
  ControlPacket packet{.header = {from, to, Protocol::icmp6, unrouted_hop_limit}};
  std::uint8_t* at = put_type(
      packet.room.data(), message.is_solicitation ? Control::neighbour_solicitation : Control::neighbour_advertisement);
  *at = static_cast<std::uint8_t>((message.is_solicited ? solicited_bit : 0) | (message.overrides ? override_bit : 0));
  at = put_ip6(at + 4, message.target);
  if (message.card) {
    at = put_card(at,
                  message.is_solicitation ? DiscoveryOption::source_link_address : DiscoveryOption::target_link_address,
                  *message.card);
  }
  seal(packet, packet.room.data(), at);
  return packet;
}

ControlPacket write_router_solicitation(const Ip& from, const Mac& card) {
  ControlPacket packet{.header = {from, all_routers, Protocol::icmp6, unrouted_hop_limit}};
  std::uint8_t* const at = put32(put_type(packet.room.data(), Control::router_solicitation), 0);
  seal(packet, packet.room.data(), from == Ip{} ? at : put_card(at, DiscoveryOption::source_link_address, card));
  return packet;
}

ControlPacket write_group_report(const Ip& from, const Ip& group, Report report) {
  constexpr std::array<std::uint8_t, 8> router_alert{std::to_underlying(Protocol::icmp6), 0, 5, 2, 0, 0, 1, 0};
  const bool is_old = report == Report::old_version;
  ControlPacket packet{.header = {from, is_old ? group : all_group_routers, Protocol::hop_options, 1}};
  std::uint8_t* const begin = copy_bytes(packet.room.data(), router_alert);
  std::uint8_t* at = put_type(begin, is_old ? Control::old_group_report : Control::group_report);
  at = is_old ? put32(at, 0) : put32(put32(at, 1), std::uint32_t{std::to_underlying(report)} << 24);
  seal(packet, begin, put_ip6(at, group));
  return packet;
}

}  // namespace ternmq::net
