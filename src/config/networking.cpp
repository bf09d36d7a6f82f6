#include "config/networking.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace ternmq::config {
namespace {

std::optional<Address> parse_v4(std::string_view text) {
  return text.contains(':') ? std::nullopt : parse_address(text);
}

std::uint32_t number_of(const Address& address) {
  std::uint32_t number = 0;
  for (const std::uint8_t octet : Bytes(address.bytes).last(4)) {
    number = number << 8 | octet;
  }
  return number;
}

// Not "this network", loopback or multicast.
bool is_unicast(const Address& address) {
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
    fail("is IPv6, and the unikernel has only IPv4", "write an IPv4 address, as in 203.0.113.7/24");
  } else if (parse_v4(text)) {
    fail("has no prefix", fmt::format("add its length, as in {}/24 for the netmask 255.255.255.0", text));
  } else if (!host) {
    fail("is not an IPv4 address with a prefix", "write it as in 203.0.113.7/24, with a prefix from 0 to 32");
  } else if (!is_unicast(host->address) || is_end_of_subnet(*host)) {
    fail("cannot belong to a machine", "write the machine's own address, not that of its network");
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
    fail("has no effect without a static address", "add the address, or remove the gateway: DHCP brings its own");
  } else if (host && host->address == *gateway) {
    fail("is the machine's own address", "name the router, or remove the gateway if there is none");
  }
}

// Errs towards loopback, so that a listener which was meant to be private is never served in public.
bool is_loopback_or_v6(std::string host) {
  for (char& c : host) {
    c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  const auto is_loopback_label = [](std::string_view label) {
    return label.starts_with(loopback_host) || label.starts_with("ip6-");
  };
  return host.contains(':') || host.starts_with("127.") || std::ranges::any_of(split(host, '.'), is_loopback_label);
}

void warn_of_binds(const Listener& listener, const Networking& network, Report& report) {
  const auto own = parse_host_address(network.address);
  for (const std::string& host : listener.bind) {
    if (is_loopback_or_v6(host) || host == "0.0.0.0") {
      continue;
    }
    if (const auto address = parse_v4(host); !address) {
      report.warn(listener.source,
                  fmt::format("the host name {} is ignored, so port {} is open on the unikernel's one address",
                              quote(host), listener.port),
                  "remove the name, and check that the listener is meant for all who can reach that address");
    } else if (own && own->address != *address) {
      report.warn(listener.source,
                  fmt::format("port {} is bound to {}, which is not the static address", listener.port, host),
                  "remove that address: a unikernel has only one");
    }
  }
}

}  // namespace

std::optional<HostAddress> parse_host_address(std::string_view text) {
  const auto parts = split(text, '/');
  const auto address = parse_v4(parts.front());
  const auto prefix_bits = parse_number<unsigned>(parts.back());
  if (parts.size() != 2 || !address || !prefix_bits || *prefix_bits > 32) {
    return std::nullopt;
  }
  return HostAddress{*address, *prefix_bits};
}

void complete_network(Networking& network, const WrittenKeys& keys, const NetworkFlags& flags, Report& report) {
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

  if (network.address.empty() && network.mode == NetworkMode::fixed) {
    report.error(where("mode", flags.mode), "the network is static, but has no address",
                 flags.mode ? "add --address 203.0.113.7/24" : R"(add address = "203.0.113.7/24" under [network])");
  } else if (!network.address.empty() && network.mode == NetworkMode::dhcp) {
    report.error(where("address", flags.address), "the address has no effect in the mode dhcp",
                 "remove it, or choose auto to fall back on it");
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
  }
}

bool is_reachable_without_host(const Listener& listener) {
  return listener.family != Family::ipv6 &&
         (listener.bind.empty() || !std::ranges::all_of(listener.bind, is_loopback_or_v6));
}

void check_listeners_without_host(const Config& config, const Source& whole, Report& report) {
  for (const Listener& listener : config.listeners) {
    const Listener& first = *std::ranges::find(config.listeners, listener.port, &Listener::port);
    if (listener.port == 0) {
      report.error(listener.source, "a unikernel cannot listen on port 0", "name the port, such as 8883");
    } else if (&first != &listener) {
      report.error(listener.source,
                   fmt::format("port {} already has the listener at {}", listener.port, to_string(first.source)),
                   "give each listener its own port: a unikernel has only one address");
    } else if (!is_reachable_without_host(listener)) {
      report.warn(
          listener.source,
          fmt::format("port {} stays closed on a unikernel: it is bound only to loopback or IPv6", listener.port),
          "remove the listener, or let it serve IPv4 clients on other machines");
    } else {
      warn_of_binds(listener, config.network, report);
    }
  }
  if (std::ranges::none_of(config.listeners, is_reachable_without_host)) {
    report.error(
        whole, "no listener can be reached on a unikernel, which has neither loopback nor IPv6",
        config.dialect == Dialect::mosquitto ? "add a line such as: listener 8883" : "remove bind from a [[listener]]");
  }
}

}  // namespace ternmq::config
