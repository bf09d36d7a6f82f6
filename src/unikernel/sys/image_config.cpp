#include "unikernel/sys/image_config.hpp"

#include "base/text.hpp"
#include "config/blob/iso_image.hpp"
#include "config/validate/networking.hpp"
#include "tls/packed_config.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {

std::optional<std::string_view> boot_option(std::string_view start) {
  for (const std::string_view word : split(kernel::start().command_line.data(), ' ')) {
    // A loader may put the kernel's path first.
    if (word.starts_with(start) && !word.contains('/') && !word.contains('.')) {
      return word.substr(start.size());
    }
  }
  return std::nullopt;
}

std::expected<config::Config, std::string> open_config(Bytes blob) {
  auto packed = tls::open_packed_config(blob);
  if (!packed) {
    return std::unexpected(packed.error());
  }
  kernel::write_line(fmt::format("configuration SHA-256 {}", packed->fingerprint));
  if (!packed->signer.empty()) {
    kernel::write_line(fmt::format("signed by {}", packed->signer));
  }
  if (const auto refusal =
          config::refusal_by(kernel::start().command_line.data(), packed->is_development, packed->signer)) {
    return std::unexpected(*refusal);
  }
  return std::move(packed->config);
}

net::Settings network_settings(const config::Networking& network, std::uint16_t card_mtu) {
  net::Settings settings{.uses_dhcp = network.mode != config::NetworkMode::fixed,
                         .dhcp_timeout = std::chrono::seconds{network.dhcp_timeout_s},
                         .mtu = static_cast<std::uint16_t>(network.mtu),
                         .card_mtu = card_mtu};
  static_assert(config::name_servers_max == net::name_servers_max);
  for (const std::string& server : network.dns) {
    settings.name_servers.push_back(net::to_ip(parse_address(server).value_or(Address{})));
  }
  if (network.ipv6 != config::Ipv6Mode::off) {
    settings.ipv6 = {.accepts_router_advertisements = network.ipv6 == config::Ipv6Mode::automatic,
                     .gateway = net::to_ip(parse_address(network.gateway6).value_or(Address{}))};
    if (const auto host6 = config::parse_host_address6(network.address6)) {
      settings.ipv6->fixed = {net::to_ip(host6->address), static_cast<std::uint8_t>(host6->prefix_bits)};
    }
  }
  const auto host = config::parse_host_address(network.address);
  if (!host || network.mode == config::NetworkMode::dhcp) {
    return settings;
  }
  net::Addressing& fixed = settings.fixed.emplace();
  fixed.address = net::to_ipv4(host->address);
  fixed.prefix_bits = static_cast<std::uint8_t>(host->prefix_bits);
  if (const auto gateway = parse_address(network.gateway)) {
    fixed.routes.push_back({.gateway = net::to_ipv4(*gateway)});
  }
  return settings;
}

}  // namespace ternmq::unikernel
