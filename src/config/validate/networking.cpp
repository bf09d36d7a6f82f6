#include "config/validate/networking.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace ternmq::config {
namespace {

std::optional<Address> parse_v4(std::string_view text) {
  return text.contains(':') ? std::nullopt : parse_address(text);
}

std::optional<Address> parse_v6(std::string_view text) {
  const auto address = parse_address(text);
  return address && !address->is_v4() ? address : std::nullopt;
}

std::optional<HostAddress> with_prefix(std::string_view text, std::optional<Address> (*parse)(std::string_view),
                                       unsigned bits_max) {
  const auto parts = split(text, '/');
  const auto address = parse(parts.front());
  const auto prefix_bits = parse_number<unsigned>(parts.back());
  if (parts.size() != 2 || !address || !prefix_bits || *prefix_bits > bits_max) {
    return std::nullopt;
  }
  return HostAddress{*address, *prefix_bits};
}

Family family_of(const Address& address) { return address.is_v4() ? Family::ipv4 : Family::ipv6; }
bool is_wildcard(const Address& address) { return address == Address{} || address == Address::v4({}); }
bool is_link_local(const Address& address) { return address.bytes[0] == 0xFE && (address.bytes[1] & 0xC0) == 0x80; }

std::uint32_t number_of(const Address& address) {
  std::uint32_t number = 0;
  for (const std::uint8_t octet : Bytes(address.bytes).last(4)) {
    number = number << 8 | octet;
  }
  return number;
}

// Not "this network", loopback or multicast.
bool is_unicast(const Address& address) {
  if (!address.is_v4()) {
    return address.bytes[0] != 0xFF &&
           std::ranges::any_of(Bytes(address.bytes).first(4), [](auto it) { return it != 0; });
  }
  const std::uint32_t first = number_of(address) >> 24;
  return first != 0 && first != 127 && first < 224;
}

// A /31 and a /32 reserve no address.
bool is_end_of_subnet(const HostAddress& host) {
  if (host.prefix_bits > 30) {
    return false;
  }
  const std::uint32_t mask = UINT32_MAX >> host.prefix_bits;
  const std::uint32_t suffix = number_of(host.address) & mask;
  return suffix == 0 || suffix == mask;
}

void check_address(std::string& text, const Source& where, Report& report) {
  const auto fail = [&](std::string_view what, std::string fix) {
    report.error(where, fmt::format("the address {} {}", quote(text), what), std::move(fix));
  };
  const auto host = parse_host_address(text);
  if (text.contains("::") || std::ranges::count(text, ':') > 1) {
    fail("is IPv6", "write an IPv4 address, as in 203.0.113.7/24; an IPv6 one goes in address6 of a TOML file");
  } else if (parse_v4(text)) {
    fail("has no prefix", fmt::format("add its length, as in {}/24 for the netmask 255.255.255.0", text));
  } else if (!host) {
    fail("is not an IPv4 address with a prefix", "write it as in 203.0.113.7/24, with a prefix from 0 to 32");
  } else if (!is_unicast(host->address) || is_end_of_subnet(*host)) {
    fail("is not a valid host address", "write the machine's own address, not that of its network");
  } else {
    text = fmt::format("{}/{}", to_string(host->address), host->prefix_bits);
  }
}

void check_gateway(const Networking& network, const Source& where, Report& report) {
  const auto fail = [&](std::string_view what, std::string fix) {
    report.error(where, fmt::format("the gateway {} {}", quote(network.gateway), what), std::move(fix));
  };
  const auto gateway = parse_v4(network.gateway);
  const auto host = parse_host_address(network.address);
  if (!gateway || !is_unicast(*gateway)) {
    fail("is not a router's IPv4 address", "write it without a prefix, as in 203.0.113.1");
  } else if (network.address.empty()) {
    fail("has no effect without a static address", "add the address, or remove the gateway: DHCP provides one");
  } else if (host && host->address == *gateway) {
    fail("is the machine's own address", "name the router, or remove the gateway if there is none");
  }
}

void check_address6(std::string& text, const Source& where, Report& report) {
  const auto fail = [&](std::string_view what, std::string fix) {
    report.error(where, fmt::format("address6 {} {}", quote(text), what), std::move(fix));
  };
  const auto host = parse_host_address6(text);
  if (parse_v6(text)) {
    fail("has no prefix", fmt::format("add its length, as in {}/64", text));
  } else if (!host) {
    fail("is not an IPv6 address with a prefix", "write it as in 2001:db8::7/64, with a prefix from 0 to 128");
  } else if (is_link_local(host->address)) {
    fail("is link-local", "write the address that other networks reach: the machine makes its own link-local one");
  } else if (!is_unicast(host->address)) {
    fail("is not a valid host address", "write the machine's own address, as in 2001:db8::7/64");
  } else {
    text = fmt::format("{}/{}", to_string(host->address), host->prefix_bits);
  }
}

void check_gateway6(Networking& network, const Source& where, Report& report) {
  const auto fail = [&](std::string_view what, std::string fix) {
    report.error(where, fmt::format("gateway6 {} {}", quote(network.gateway6), what), std::move(fix));
  };
  const auto gateway = parse_v6(network.gateway6);
  const auto host = parse_host_address6(network.address6);
  if (!gateway || !is_unicast(*gateway)) {
    fail("is not a router's IPv6 address", "write it without a prefix or an interface, as in fe80::1");
  } else if (network.address6.empty()) {
    fail("has no effect without address6", "add address6, or remove gateway6: router advertisements provide one");
  } else if (host && host->address == *gateway) {
    fail("is the machine's own address", "name the router, or remove gateway6 if there is none");
  } else {
    network.gateway6 = to_string(*gateway);
  }
}

void check_ipv6(Networking& network, const KeyLocations& keys, Report& report) {
  if (network.ipv6 == Ipv6Mode::off && !(network.address6.empty() && network.gateway6.empty())) {
    const std::string_view key = network.address6.empty() ? "gateway6" : "address6";
    report.error(keys.where(key), fmt::format("{} has no effect while ipv6 is off", key),
                 R"(remove it, or set ipv6 = "auto")");
    return;
  }
  if (!network.address6.empty()) {
    check_address6(network.address6, keys.where("address6"), report);
  } else if (network.ipv6 == Ipv6Mode::fixed) {
    report.error(keys.where("ipv6"), "ipv6 is static, but there is no address6",
                 R"(add address6 = "2001:db8::7/64" under [network])");
  }
  if (!network.gateway6.empty()) {
    check_gateway6(network, keys.where("gateway6"), report);
  }
}

void check_name_servers(Networking& network, const Source& where, Report& report) {
  if (network.dns.size() > name_servers_max) {
    report.error(where, fmt::format("dns has more than {} name servers", name_servers_max), "remove some");
  }
  for (std::string& server : network.dns) {
    const auto address = parse_address(server);
    if (!address || !is_unicast(*address)) {
      report.error(where, fmt::format("the name server {} is not another machine's address", quote(server)),
                   "write an address without a port, as in 192.0.2.53 or 2001:db8::53");
    } else if (!address->is_v4() && network.ipv6 == Ipv6Mode::off) {
      report.error(where, fmt::format("the name server {} needs IPv6, which is off", server),
                   R"(remove it, or set ipv6 = "auto")");
    } else {
      server = to_string(*address);
    }
  }
}

// Whether the host may mean loopback. In doubt it does, so that a listener meant to be private is never exposed.
bool is_private(std::string host) {
  if (const auto address = parse_address(host)) {
    return !is_wildcard(*address) && !is_unicast(*address);
  }
  host = to_lower(host);
  const auto is_loopback_label = [](std::string_view label) {
    return label.starts_with(loopback_host) || label.starts_with("ip6-");
  };
  return host.contains(':') || host.starts_with("127.") || std::ranges::any_of(split(host, '.'), is_loopback_label);
}

// `covers` is called for each address in `bind`.
template <typename Covers>
bool is_bound(const Listener& listener, Family family, Covers covers) {
  const auto counts = [&](const std::string& host) {
    const auto address = parse_address(host);
    return !is_private(host) && (!address || (family_of(*address) == family && covers(*address)));
  };
  return listener.path.empty() && (listener.family == Family::both || listener.family == family) &&
         (listener.bind.empty() || std::ranges::any_of(listener.bind, counts));
}

// Two listeners can have one port if one serves only IPv4 and the other only IPv6.
bool clash(const Listener& first, const Listener& second) {
  const auto serves_only = [](const Listener& listener, Family family, Family other) {
    return serves_family(listener, family) && !serves_family(listener, other);
  };
  const auto complement = [&](const Listener& four, const Listener& six) {
    return serves_only(four, Family::ipv4, Family::ipv6) && serves_only(six, Family::ipv6, Family::ipv4);
  };
  return first.port == second.port && !complement(first, second) && !complement(second, first);
}

void warn_of_binds(const Listener& listener, const Networking& network, Report& report) {
  for (const std::string& host : listener.bind) {
    const auto address = parse_address(host);
    if (is_private(host) || (address && is_wildcard(*address))) {
      continue;
    }
    if (!address) {
      report.warn(listener.source,
                  fmt::format("the host name {} is ignored, so port {} is open on all of the unikernel's addresses",
                              quote(host), listener.port),
                  "remove the name, and check that the listener is meant for all who can reach the machine");
      continue;
    }
    const auto own = address->is_v4() ? parse_host_address(network.address) : parse_host_address6(network.address6);
    if (own && own->address != *address) {
      report.warn(listener.source,
                  fmt::format("port {} is bound to {}, which is not the static address", listener.port, host),
                  "remove that address: a unikernel has only one IPv4 and one IPv6 address");
    }
  }
}

}  // namespace

std::optional<HostAddress> parse_host_address(std::string_view text) { return with_prefix(text, parse_v4, 32); }
std::optional<HostAddress> parse_host_address6(std::string_view text) { return with_prefix(text, parse_v6, 128); }

void complete_network(Networking& network, const KeyLocations& keys, const NetworkFlags& flags, Report& report) {
  const auto where = [&](std::string_view key, const auto& flag) {
    return flag ? Source{"the command line"} : keys.where(key);
  };
  if (flags.mode == NetworkMode::dhcp) {
    network.address.clear();
    network.gateway.clear();
  }
  network.mode = flags.mode.value_or(network.mode);
  network.address = flags.address.value_or(network.address);
  network.gateway = flags.gateway.value_or(network.gateway);
  network.mtu = flags.mtu.value_or(network.mtu);

  if (network.address.empty() && network.address6.empty() && network.mode == NetworkMode::fixed) {
    report.error(where("mode", flags.mode), "the network is static, but has no address",
                 flags.mode ? "add --address 203.0.113.7/24" : R"(add address = "203.0.113.7/24" under [network])");
  } else if (!network.address.empty() && network.mode == NetworkMode::dhcp) {
    report.error(where("address", flags.address), "the address has no effect in dhcp mode",
                 "remove it, or set the mode to auto to use it as a fallback");
  } else {
    if (!network.address.empty()) {
      check_address(network.address, where("address", flags.address), report);
    }
    if (!network.gateway.empty()) {
      check_gateway(network, where("gateway", flags.gateway), report);
    }
  }
  if (network.mtu != 0 && (network.mtu < mtu_min || network.mtu > mtu_max)) {
    report.error(where("mtu", flags.mtu), fmt::format("mtu cannot be {}", network.mtu),
                 fmt::format("choose from {} to {}, or leave it out", mtu_min, mtu_max));
  } else if (network.mtu != 0 && network.mtu < mtu_min6 && !network.address6.empty()) {
    report.error(where("mtu", flags.mtu), fmt::format("an mtu of {} is too small for IPv6", network.mtu),
                 fmt::format("choose at least {}, or remove address6", mtu_min6));
  }
  check_ipv6(network, keys, report);
  check_name_servers(network, keys.where("dns"), report);
}

bool serves_family(const Listener& listener, Family family) {
  return is_bound(listener, family, [](const Address& /*bound*/) { return true; });
}

bool listens_on(const Listener& listener, const Address& address) {
  return is_bound(listener, family_of(address),
                  [&](const Address& bound) { return bound == address || is_wildcard(bound); });
}

bool is_reachable_without_host(const Listener& listener, Ipv6Mode ipv6) {
  return serves_family(listener, Family::ipv4) || (ipv6 != Ipv6Mode::off && serves_family(listener, Family::ipv6));
}

void check_listeners_without_host(const Config& config, const Source& whole, Report& report) {
  const auto is_reachable = [&](const Listener& it) { return is_reachable_without_host(it, config.network.ipv6); };
  for (const Listener& listener : config.listeners) {
    const Listener& first = *std::ranges::find_if(config.listeners, [&](const Listener& it) {
      return &it == &listener || (it.path.empty() && clash(it, listener));
    });
    if (!listener.path.empty()) {
      report.warn(listener.source,
                  fmt::format("the socket {} stays closed on a unikernel, which has no files", quote(listener.path)),
                  "remove the listener, or give it a port");
    } else if (!listener.interface.empty()) {
      report.error(listener.source, "a unikernel has one network card, and no named interfaces",
                   "remove the interface, and limit the clients with allow_from");
    } else if (listener.port == 0) {
      report.error(listener.source, "a unikernel cannot listen on port 0", "name the port, such as 8883");
    } else if (&first != &listener) {
      report.error(listener.source,
                   fmt::format("port {} is already used by the listener at {}", listener.port, to_string(first.source)),
                   "give each listener its own port: a unikernel has only one IPv4 and one IPv6 address");
    } else if (!is_reachable(listener)) {
      report.warn(listener.source,
                  fmt::format("port {} stays closed on a unikernel: it is bound only to {}", listener.port,
                              serves_family(listener, Family::ipv6) ? "IPv6, which is off" : "loopback"),
                  "remove the listener, or let it serve clients on other machines");
    } else {
      warn_of_binds(listener, config.network, report);
    }
  }
  for (const Bridge& bridge : config.bridges) {
    if (!bridge.bind.empty()) {
      report.error(bridge.source, "a unikernel has one address of each family, so a bridge cannot choose its own",
                   "remove the bridge's bind address");
    }
  }
  if (std::ranges::none_of(config.listeners, is_reachable)) {
    report.error(whole, "no listener can be reached on a unikernel, which has neither loopback nor Unix sockets",
                 config.dialect == Dialect::mosquitto ? "add a line such as: listener 8883"
                                                      : "add a [[listener]] without bind or path");
  }
}

}  // namespace ternmq::config
