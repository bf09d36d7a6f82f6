// Opens the configuration that is packed into the image, and reads the kernel's command line.
#pragma once
#include <expected>
#include <optional>

#include "config/model/config.hpp"
#include "net/host/stack.hpp"

namespace ternmq::unikernel {

// Prints its fingerprint and signer. Fails if it is invalid, or if the kernel's command line does not allow it.
[[nodiscard]] std::expected<config::Config, std::string> open_config(Bytes blob);

// Finds the first word on the kernel's command line that begins with `start`, and returns the rest of that word.
[[nodiscard]] std::optional<std::string_view> boot_option(std::string_view start);

// `card_mtu` is what the host advises, or 0.
net::Settings network_settings(const config::Networking& network, std::uint16_t card_mtu);

}  // namespace ternmq::unikernel
