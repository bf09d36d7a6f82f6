#include "platform/baremetal/image_config.hpp"

#include "config/iso_image.hpp"
#include "config/networking.hpp"
#include "platform/baremetal/nucleus.hpp"
#include "tls/packed_config.hpp"

namespace ternmq::metal {

config::Config open_image_config() {
  const abi::Region slot = nucleus::start().configuration;
  auto packed = tls::open_packed_config({processor::at_address<const std::uint8_t>(slot.address), slot.bytes});
  if (!packed) {
    nucleus::refuse(packed.error());
  }
  nucleus::write_line(fmt::format("configuration SHA-256 {}", packed->fingerprint));
  if (!packed->signer.empty()) {
    nucleus::write_line(fmt::format("signed by {}", packed->signer));
  }
  if (const auto refusal =
          config::refusal_by(nucleus::start().command_line.data(), packed->is_development, packed->signer)) {
    nucleus::refuse(*refusal);
  }
  return std::move(packed->config);
}

net::Settings network_settings(const config::Networking& network, std::uint16_t card_mtu) {
  net::Settings settings{.uses_dhcp = network.mode != config::NetworkMode::fixed,
                         .dhcp_timeout = std::chrono::seconds{network.dhcp_timeout_s},
                         .mtu = static_cast<std::uint16_t>(network.mtu),
                         .card_mtu = card_mtu};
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

}  // namespace ternmq::metal
