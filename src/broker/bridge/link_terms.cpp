#include "broker/bridge/link_terms.hpp"

#include "mqtt/lengths.hpp"

namespace ternmq::broker {

mqtt::Protocol LinkTerms::protocol_for(const config::Bridge& bridge) const {
  using enum mqtt::Version;
  const mqtt::Version version = std::array{v31, v311, avoids_mqtt5_ ? v311 : v5}[std::to_underlying(bridge.version)];
  return {version, bridge.announce_as_bridge && version != v5 && !omits_bridge_flag_};
}

mqtt::Connect LinkTerms::connect_for(const config::Bridge& bridge, const config::Limits& limits) const {
  mqtt::Connect connect{
      .protocol = protocol_for(bridge),
      .clean_start = bridge.clean_session,
      .keep_alive_s = static_cast<std::uint16_t>(bridge.keep_alive_s),
      .receive_maximum = static_cast<std::uint16_t>(bridge.receive_max != 0 ? bridge.receive_max : limits.receive_max),
      .maximum_packet_size = std::min(limits.packet_bytes_max, mqtt::varint_max),
      .session_expiry_s = bridge.clean_session ? 0 : bridge.session_expiry_s,
      .client_id = bridge.client_id,
      .user_name = bridge.user_name,
      .password = to_bytes(bridge.password.content)};
  if (bridge.notify_remote) {
    connect.will = {.topic = bridge.notify_topic, .payload = to_bytes("0"), .qos = will_qos_, .retain = retains_will_};
  }
  return connect;
}

std::string_view LinkTerms::adapt(const config::Bridge& bridge, std::uint8_t code) {
  using enum mqtt::Reason;
  constexpr std::uint8_t unknown_version_before_mqtt5 = 1;
  const mqtt::Reason reason{code};
  const mqtt::Protocol protocol = protocol_for(bridge);
  const bool refuses_version = code == unknown_version_before_mqtt5 || reason == unsupported_protocol_version;
  if (refuses_version && protocol.version == mqtt::Version::v5) {
    avoids_mqtt5_ = true;
    return "with MQTT 3.1.1";
  }
  if (refuses_version && protocol.bridge) {  // Most other brokers take Mosquitto's bridge flag for an unknown version.
    omits_bridge_flag_ = true;
    return "without the bridge flag";
  }
  if (reason == retain_not_supported && std::exchange(retains_will_, false)) {
    return "with a will that is not retained";
  }
  if (reason == qos_not_supported && std::exchange(will_qos_, mqtt::Qos::at_most_once) != mqtt::Qos::at_most_once) {
    return "with a will at QoS 0";
  }
  return {};
}

}  // namespace ternmq::broker
