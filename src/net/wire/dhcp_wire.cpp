#include "net/wire/dhcp_wire.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "net/wire/wire.hpp"

namespace ternmq::net {
namespace {

constexpr std::uint32_t query_on_ethernet = 0x0101'0600;
constexpr std::uint32_t reply_on_ethernet = 0x0201'0600;
constexpr std::uint32_t magic_cookie = 0x6382'5363;
constexpr std::size_t mac_at = 28;
constexpr std::size_t server_name_at = 44;
constexpr std::size_t file_name_at = 108;
constexpr std::size_t cookie_at = 236;
constexpr std::size_t options_at = 240;
constexpr std::size_t routes_max = 64;
constexpr std::uint16_t ethernet_mtu = 1500;

namespace code {
constexpr std::uint8_t padding = 0;
constexpr std::uint8_t mask = 1;
constexpr std::uint8_t router = 3;
constexpr std::uint8_t name_servers = 6;
constexpr std::uint8_t mtu = 26;
constexpr std::uint8_t wanted_address = 50;
constexpr std::uint8_t lease = 51;
constexpr std::uint8_t overload = 52;
constexpr std::uint8_t type = 53;
constexpr std::uint8_t server = 54;
constexpr std::uint8_t wanted_options = 55;
constexpr std::uint8_t message_size = 57;
constexpr std::uint8_t renew_after = 58;
constexpr std::uint8_t rebind_after = 59;
constexpr std::uint8_t classless_routes = 121;
constexpr std::uint8_t microsoft_routes = 249;
constexpr std::uint8_t end = 255;
}  // namespace code

class Options {
 public:
  // False if an option runs past the area.
  [[nodiscard]] bool read(Bytes area) {
    while (!area.empty() && area[0] != code::end) {
      std::size_t size = 1;
      if (area[0] != code::padding) {
        if (area.size() < 2 || area.size() - 2 < area[1]) {
          return false;
        }
        size = std::size_t{2} + area[1];
        std::ranges::copy(area.subspan(2, area[1]), std::back_inserter(values_[area[0]]));
      }
      area = area.subspan(size);
    }
    return true;
  }

  [[nodiscard]] Bytes operator[](std::uint8_t option) const { return values_[option]; }

  // The first of a list, or zero.
  [[nodiscard]] Ipv4 address(std::uint8_t option) const {
    return Ipv4{values_[option].size() >= 4 ? load32(values_[option], 0) : 0};
  }

  [[nodiscard]] std::optional<std::chrono::seconds> time(std::uint8_t option) const {
    if (values_[option].size() != 4) {
      return std::nullopt;
    }
    return std::chrono::seconds{load32(values_[option], 0)};
  }

 private:
  std::array<std::vector<std::uint8_t>, 256> values_;  // The parts of a repeated option are joined.
};

// None if the list is malformed.
std::vector<Route> parse_routes(Bytes list) {
  std::vector<Route> routes;
  while (!list.empty()) {
    const std::uint8_t prefix_bits = list[0];
    const std::size_t octets = (prefix_bits + 7U) / 8;
    if (prefix_bits > 32 || list.size() < 5 + octets) {
      return {};
    }
    const Route route{network_of(Ipv4{load32(list, 1)}, prefix_bits), prefix_bits, Ipv4{load32(list, 1 + octets)}};
    if (route.gateway == Ipv4{} || is_host(route.gateway)) {
      routes.resize(std::min(routes.size(), routes_max - 1));  // The default route tends to come last.
      routes.push_back(route);
    }
    list = list.subspan(5 + octets);
  }
  return routes;
}

std::vector<Route> routes_of(const Options& options) {
  std::vector<Route> routes = parse_routes(options[code::classless_routes]);
  if (!routes.empty()) {
    return routes;
  }
  // Servers that send only Microsoft's option expect the router option to apply as well.
  routes = parse_routes(options[code::microsoft_routes]);
  const Ipv4 router = options.address(code::router);
  if (is_host(router) && std::ranges::find(routes, 0, &Route::prefix_bits) == routes.end()) {
    routes.push_back({.gateway = router});
  }
  return routes;
}

std::vector<Ip> name_servers_of(Bytes list) {
  std::vector<Ip> servers;
  for (; list.size() >= 4 && servers.size() < name_servers_max; list = list.subspan(4)) {
    if (const Ipv4 server{load32(list, 0)}; is_host(server)) {
      servers.emplace_back(server);
    }
  }
  return servers;
}

Addressing addressing_of(Ipv4 address, const Options& options) {
  int prefix_bits = std::countl_one(std::to_underlying(options.address(code::mask)));
  if (prefix_bits == 0) {  // The address's class stands in for a missing mask.
    prefix_bits = 8 * (1 + std::min(std::countl_one(std::to_underlying(address)), 2));
  }
  const std::uint16_t mtu = options[code::mtu].size() == 2 ? load16(options[code::mtu], 0) : 0;
  return {.address = address,
          .prefix_bits = static_cast<std::uint8_t>(prefix_bits),
          .routes = routes_of(options),
          .mtu = mtu < mtu_min ? ethernet_mtu : std::min(mtu, ethernet_mtu),
          .name_servers = name_servers_of(options[code::name_servers])};
}

std::uint8_t* put_option(std::uint8_t* at, std::uint8_t option, std::initializer_list<std::uint8_t> value) {
  return copy_bytes(put16(at, option << 8 | value.size()), value);
}

std::uint8_t* put_address_option(std::uint8_t* at, std::uint8_t option, Ipv4 address) {
  return address == Ipv4{} ? at : put(put16(at, option << 8 | 4), address);
}

}  // namespace

DhcpQueryBytes write_dhcp(const DhcpQuery& query) {
  DhcpQueryBytes bytes{};
  std::uint8_t* at = put32(put32(bytes.data(), query_on_ethernet), query.id);
  put(put16(put16(at, query.elapsed_s), 0), query.held);
  copy_bytes(&bytes[mac_at], query.mac);
  at = put_option(put32(&bytes[cookie_at], magic_cookie), code::type, {std::to_underlying(query.type)});
  at = put_address_option(at, code::wanted_address, query.wanted);
  at = put_address_option(at, code::server, query.server);
  at = put_option(at, code::message_size, {1400 / 256, 1400 % 256});
  at = put_option(at, code::wanted_options,
                  {code::mask, code::classless_routes, code::microsoft_routes, code::router, code::name_servers,
                   code::mtu, code::lease, code::renew_after, code::rebind_after});
  *at = code::end;
  return bytes;
}

std::optional<DhcpReply> parse_dhcp(Bytes bytes) {
  Options options;
  if (bytes.size() < options_at || load32(bytes, 0) >> 8 != reply_on_ethernet >> 8 ||
      load32(bytes, cookie_at) != magic_cookie || !options.read(bytes.subspan(options_at))) {
    return std::nullopt;
  }
  const unsigned overload = options[code::overload].empty() ? 0 : options[code::overload][0];
  if (((overload & 1) != 0 && !options.read(bytes.first(cookie_at).subspan(file_name_at))) ||
      ((overload & 2) != 0 && !options.read(bytes.first(file_name_at).subspan(server_name_at))) ||
      options[code::type].size() != 1) {
    return std::nullopt;
  }
  DhcpReply reply{.type = DhcpType{options[code::type][0]},
                  .id = load32(bytes, 4),
                  .server = options.address(code::server),
                  .addressing = addressing_of(Ipv4{load32(bytes, 16)}, options),
                  .lease = options.time(code::lease),
                  .renew_after = options.time(code::renew_after),
                  .rebind_after = options.time(code::rebind_after)};
  copy_bytes(reply.mac.data(), bytes.subspan(mac_at, reply.mac.size()));
  return reply;
}

}  // namespace ternmq::net
