// The configuration that the image carries, if the image may serve with it.
#pragma once
#include <expected>
#include <optional>

#include "config/model/config.hpp"
#include "net/host/stack.hpp"

namespace ternmq::metal {

// Prints the fingerprint, if there is one.
[[nodiscard]] std::expected<config::Config, std::string> open_config(Bytes blob);

// What follows the start of the first such word on the kernel's command line.
[[nodiscard]] std::optional<std::string_view> word_value(std::string_view start);

// `card_mtu` is what the host advises, or 0.
net::Settings network_settings(const config::Networking& network, std::uint16_t card_mtu);

}  // namespace ternmq::metal
