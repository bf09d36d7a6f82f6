// The broker's configuration file.
#pragma once
#include "config/model/config.hpp"
#include "system/rng.hpp"
#include "system/rule_history.hpp"

namespace ternmq::simulation {

// No deny rule ever applies to the last identity.
inline constexpr std::size_t identity_count = 3;

// Each identity has a listener.
inline std::uint16_t port_of(std::size_t identity) { return static_cast<std::uint16_t>(1883 + identity); }

// Windows and thresholds that a few hundred messages reach. No quota is low enough to drop one.
[[nodiscard]] std::string draw_limits(Rng& rng);
[[nodiscard]] config::Config make_config(const std::string& limits, const std::vector<Denial>& denials);

}  // namespace ternmq::simulation
