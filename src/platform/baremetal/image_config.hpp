// The configuration that the image carries, if the image may serve with it.
#pragma once
#include "config/config.hpp"
#include "net/stack.hpp"

namespace ternmq::metal {

// Prints the fingerprint, or refuses to serve.
config::Config open_image_config();

// `card_mtu` is what the host advises, or 0.
net::Settings network_settings(const config::Networking& network, std::uint16_t card_mtu);

}  // namespace ternmq::metal
