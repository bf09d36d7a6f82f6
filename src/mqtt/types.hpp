// The numbers that MQTT puts on the wire.
#pragma once
#include <cstdint>
#include <string_view>

#include "mqtt/lengths.hpp"

namespace ternmq::mqtt {

enum class Version : std::uint8_t { v31 = 3, v311 = 4, v5 = 5 };
enum class Qos : std::uint8_t { at_most_once, at_least_once, exactly_once };
enum class PacketId : std::uint16_t {};

inline constexpr std::uint32_t session_never_expires = UINT32_MAX;

enum class PacketType : std::uint8_t {
  reserved,
  connect,
  connack,
  publish,
  puback,
  pubrec,
  pubrel,
  pubcomp,
  subscribe,
  suback,
  unsubscribe,
  unsuback,
  pingreq,
  pingresp,
  disconnect,
  auth,
};

// MQTT 5's codes. The encoders translate them for older clients.
enum class Reason : std::uint8_t {
  success = 0x00,
  granted_qos1 = 0x01,
  granted_qos2 = 0x02,
  no_matching_subscribers = 0x10,
  no_subscription_existed = 0x11,
  unspecified_error = 0x80,
  malformed_packet = 0x81,
  protocol_error = 0x82,
  implementation_specific_error = 0x83,
  unsupported_protocol_version = 0x84,
  client_identifier_not_valid = 0x85,
  bad_user_name_or_password = 0x86,
  not_authorized = 0x87,
  server_shutting_down = 0x8B,
  bad_authentication_method = 0x8C,
  keep_alive_timeout = 0x8D,
  session_taken_over = 0x8E,
  topic_filter_invalid = 0x8F,
  topic_name_invalid = 0x90,
  packet_identifier_not_found = 0x92,
  receive_maximum_exceeded = 0x93,
  topic_alias_invalid = 0x94,
  packet_too_large = 0x95,
  message_rate_too_high = 0x96,
  quota_exceeded = 0x97,
  administrative_action = 0x98,
  retain_not_supported = 0x9A,
  qos_not_supported = 0x9B,
  maximum_connect_time = 0xA0,
};

constexpr bool is_failure(Reason reason) { return reason >= Reason::unspecified_error; }

constexpr std::string_view name(Version version) {
  if (version == Version::v5) {
    return "5";
  }
  return version == Version::v311 ? "3.1.1" : "3.1";
}

}  // namespace ternmq::mqtt
