// The ways in which a client can break the protocol, each with its reason code and message.
#pragma once
#include <expected>
#include <string_view>

#include "mqtt/types.hpp"

namespace ternmq::mqtt {

struct Violation {
  Reason reason;
  std::string_view text;
};

// Violations are constants, so an error is one pointer.
template <typename T>
using Parsed = std::expected<T, const Violation*>;

namespace violation {

constexpr Violation malformed(std::string_view text) { return {Reason::malformed_packet, text}; }
constexpr Violation forbidden(std::string_view text) { return {Reason::protocol_error, text}; }

inline constexpr auto truncated = malformed("a packet ends in the middle of a field");
inline constexpr auto trailing_bytes = malformed("a packet has bytes after its last field");
inline constexpr auto bad_varint = malformed("a length is longer than four bytes or than it needs to be");
inline constexpr auto bad_text = malformed("a string is not UTF-8, or has a control character");
inline constexpr auto bad_flags = malformed("a packet's fixed header has reserved bits set wrongly");
inline constexpr auto bad_qos = malformed("QoS 3 does not exist");
inline constexpr auto dup_at_qos0 = malformed("a QoS 0 PUBLISH has the DUP flag");
inline constexpr auto bad_connect_flags = malformed("the CONNECT flags contradict each other or the standard");
inline constexpr auto bad_options = malformed("subscription options have reserved bits set");
inline constexpr auto bad_filter = malformed("a topic filter is empty, or misplaces a wildcard");
inline constexpr auto bad_share = malformed("a shared subscription is not $share/NAME/FILTER");
inline constexpr auto misplaced_property = malformed("a property is unknown, or not allowed in this packet");
inline constexpr auto unknown_protocol = malformed("the protocol name is not MQTT");
inline constexpr auto reserved_packet = malformed("the packet type is reserved");

inline constexpr auto repeated_property = forbidden("a property is repeated");
inline constexpr auto bad_property_value = forbidden("a property has a value that it may not have");
inline constexpr auto zero_packet_id = forbidden("a packet identifier is 0");
inline constexpr auto bad_reason = forbidden("a reason code is not allowed in this packet");
inline constexpr auto no_filters = forbidden("a SUBSCRIBE or UNSUBSCRIBE has no topic filter");
inline constexpr auto bad_option_value = forbidden("a subscription asks for QoS 3 or retain handling 3");
inline constexpr auto no_local_share = forbidden("a shared subscription asks for No Local");
inline constexpr auto empty_topic = forbidden("a topic name is empty");
inline constexpr auto unset_alias = forbidden("a topic alias is used before it is set");
inline constexpr auto not_connect = forbidden("the first packet is not CONNECT");
inline constexpr auto unexpected_packet = forbidden("a client may not send this packet type now");
inline constexpr auto wrong_acknowledgement = forbidden("an acknowledgement does not fit its message's QoS");
inline constexpr auto late_session_expiry = forbidden("DISCONNECT sets a session expiry where CONNECT had none");

inline constexpr Violation unknown_version{Reason::unsupported_protocol_version, "the protocol version is unknown"};
inline constexpr Violation wildcard_in_topic{Reason::topic_name_invalid, "a topic name has a wildcard"};
inline constexpr Violation topic_too_deep{Reason::topic_name_invalid, "a topic name has too many levels"};
inline constexpr Violation bad_alias{Reason::topic_alias_invalid, "a topic alias is 0 or above the maximum"};
inline constexpr Violation too_large{Reason::packet_too_large, "a packet is larger than the limit"};
inline constexpr Violation too_many_in_flight{Reason::receive_maximum_exceeded,
                                              "more messages are unacknowledged than Receive Maximum allows"};
inline constexpr Violation qos_too_high{Reason::qos_not_supported, "a message's QoS is above the listener's maximum"};
inline constexpr Violation retain_is_off{Reason::retain_not_supported, "retained messages are switched off"};

}  // namespace violation
}  // namespace ternmq::mqtt
