// What every bridge must satisfy, whichever reader it came from.
#pragma once
#include <optional>
#include <string>
#include <string_view>

#include "config/validate/strict_rules.hpp"

namespace ternmq::config {

inline constexpr std::size_t bridge_name_bytes_max = 200;
inline constexpr std::size_t bridge_fallbacks_max = 63;
inline constexpr std::size_t bridge_topics_max = 1000;

// HOST:PORT, from a host name or an address with or without a port. IPv6 needs brackets to have a port.
[[nodiscard]] std::optional<std::string> with_port(std::string_view address, std::uint16_t usual_port);
// The two parts of such an address.
[[nodiscard]] std::string host_in(std::string_view address);
[[nodiscard]] std::uint16_t port_in(std::string_view address);

// Fills in the default ports, client id and notification topic, and checks the bridge. Each topic is checked
// separately.
void complete_bridge(Bridge& bridge, const KeyLocations& keys, Report& report);
void check_bridge_topic(const BridgeTopic& topic, const Source& where, Report& report);
void check_bridges_together(const std::vector<Bridge>& bridges, Report& report);

}  // namespace ternmq::config
