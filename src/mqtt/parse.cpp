#include "mqtt/parse.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "mqtt/properties.hpp"
#include "mqtt/reader.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::mqtt {
namespace {

using enum Property;

constexpr PropertySet connect_properties{session_expiry,
                                         receive_maximum,
                                         maximum_packet_size,
                                         topic_alias_maximum,
                                         request_response_information,
                                         request_problem_information,
                                         user_property,
                                         authentication_method,
                                         authentication_data};
constexpr PropertySet will_properties{will_delay,     payload_format,   message_expiry, content_type,
                                      response_topic, correlation_data, user_property};
constexpr PropertySet publish_properties{topic_alias,    payload_format,   message_expiry, content_type,
                                         response_topic, correlation_data, user_property,  subscription_id};

constexpr auto publish_reasons = std::to_array<std::uint8_t>({0x00, 0x10, 0x80, 0x83, 0x87, 0x90, 0x91, 0x97, 0x99});
constexpr auto release_reasons = std::to_array<std::uint8_t>({0x00, 0x92});

bool bit(unsigned flags, unsigned index) { return (flags >> index & 1) != 0; }

// The rules for reserved bits came with MQTT 3.1.1.
Reader open(const Frame& frame, Version version, unsigned required_flags) {
  Reader in(frame.body());
  in.require(frame.flags() == required_flags || version == Version::v31, violation::bad_flags);
  return in;
}

Protocol read_protocol(Reader& in) {
  const std::string_view name = to_text(in.binary());
  const std::uint8_t level = in.u8();
  const Protocol protocol{static_cast<Version>(level & 0x7F), bit(level, 7)};
  in.require(name == "MQTT" || name == "MQIsdp", violation::unknown_protocol);
  const bool known =
      name == "MQTT" ? protocol.version == Version::v311 || level == 5 : protocol.version == Version::v31;
  in.require(known, violation::unknown_version);
  return protocol;
}

void read_connect_properties(Reader& in, Connect& connect) {
  const Properties properties = read_properties(in, connect_properties);
  connect.session_expiry_s = properties.number(session_expiry).value_or(0);
  connect.receive_maximum = static_cast<std::uint16_t>(properties.number(receive_maximum).value_or(UINT16_MAX));
  connect.maximum_packet_size = properties.number(maximum_packet_size).value_or(UINT32_MAX);
  connect.topic_alias_maximum = static_cast<std::uint16_t>(properties.number(topic_alias_maximum).value_or(0));
  connect.wants_authentication_method = properties.present.has(authentication_method);
  in.require(connect.wants_authentication_method || !properties.present.has(authentication_data),
             violation::bad_property_value);
}

void read_will(Reader& in, unsigned flags, Connect& connect) {
  Publish will{.qos = static_cast<Qos>(flags >> 3 & 3), .retain = bit(flags, 5)};
  in.require(will.qos <= Qos::exactly_once, violation::bad_qos);
  if (connect.protocol.version == Version::v5) {
    const Properties properties = read_properties(in, will_properties);
    will.properties = properties.encoded;
    will.expiry_s = properties.number(message_expiry);
    connect.will_delay_s = properties.number(will_delay).value_or(0);
  }
  will.topic = to_text(in.binary());
  in.fail_if(check_topic_name(will.topic));
  will.payload = in.binary();
  connect.will = will;
}

void read_publish_properties(Reader& in, Publish& publish) {
  const Properties properties = read_properties(in, publish_properties);
  in.require(!properties.present.has(subscription_id), violation::bad_property_value);  // v5 [MQTT-3.3.4-6]
  publish.properties = properties.encoded;
  publish.expiry_s = properties.number(message_expiry);
  publish.alias = static_cast<std::uint16_t>(properties.number(topic_alias).value_or(0));
}

SubscriptionOptions read_options(Reader& in, Version version, std::uint32_t identifier) {
  const unsigned bits = in.u8() & (version == Version::v31 ? 3U : 0xFFU);
  in.require((bits & (version == Version::v5 ? 0xC0 : 0xFC)) == 0, violation::bad_options);
  in.require((bits & 3) != 3 && (bits >> 4 & 3) != 3, violation::bad_option_value);
  return {.qos = static_cast<Qos>(bits & 3),
          .no_local = bit(bits, 2),
          .retain_as_published = bit(bits, 3),
          .retain_handling = static_cast<RetainHandling>(bits >> 4 & 3),
          .identifier = identifier};
}

}  // namespace

Parsed<Protocol> parse_protocol(const Frame& frame) {
  Reader in(frame.body());
  const Protocol protocol = read_protocol(in);
  in.rest();
  return in.finish(protocol);
}

Parsed<Connect> parse_connect(const Frame& frame) {
  Reader in(frame.body());
  Connect connect{.protocol = read_protocol(in)};
  const Version version = connect.protocol.version;
  in.require(frame.flags() == 0 || version == Version::v31, violation::bad_flags);
  const unsigned flags = in.u8();
  const bool has_will = bit(flags, 2);
  const bool has_password = bit(flags, 6);
  const bool has_user_name = bit(flags, 7);
  in.require(version == Version::v31 || (!bit(flags, 0) && (has_will || (flags & 0x38) == 0)),
             violation::bad_connect_flags);
  in.require(version == Version::v5 || has_user_name || !has_password, violation::bad_connect_flags);
  connect.clean_start = bit(flags, 1);
  connect.keep_alive_s = in.u16();
  if (version == Version::v5) {
    read_connect_properties(in, connect);
  } else {
    connect.session_expiry_s = connect.clean_start ? 0 : session_never_expires;
  }
  connect.client_id = in.text();
  if (has_will) {
    read_will(in, flags, connect);
  }
  // MQTT 3.1 lets the packet end before the credentials that its flags announce.
  if (has_user_name && (version != Version::v31 || !in.empty())) {
    connect.user_name = in.text();
  }
  if (has_password && (version != Version::v31 || !in.empty())) {
    connect.password = in.binary();
  }
  return in.finish(connect);
}

Parsed<Publish> parse_publish(const Frame& frame, Version version) {
  Reader in(frame.body());
  // Filled in place: copying fields that were just written stalls the CPU for longer than parsing takes.
  Parsed<Publish> parsed;
  Publish& publish = *parsed;
  publish.qos = static_cast<Qos>(frame.flags() >> 1 & 3);
  publish.retain = bit(frame.flags(), 0);
  publish.topic = to_text(in.binary());
  if (publish.qos == Qos::at_most_once) {
    in.require(!bit(frame.flags(), 3) || version == Version::v31, violation::dup_at_qos0);
  } else {
    in.require(publish.qos <= Qos::exactly_once, violation::bad_qos);
    publish.id = in.packet_id();
  }
  if (version == Version::v5) {
    if (!in.empty() && in.peek().front() == 0) {
      in.u8();
    } else {
      read_publish_properties(in, publish);
    }
  }
  publish.payload = in.rest();
  if (in.failure() != nullptr) [[unlikely]] {
    parsed = std::unexpected(in.failure());
  }
  return parsed;
}

Parsed<Acknowledgement> parse_acknowledgement(const Frame& frame, Version version) {
  Reader in = open(frame, version, frame.type() == PacketType::pubrel ? 2 : 0);
  Acknowledgement ack{.type = frame.type(), .id = in.packet_id()};
  if (version == Version::v5 && !in.empty()) {
    const std::uint8_t reason = in.u8();
    const Bytes allowed = ack.type <= PacketType::pubrec ? Bytes{publish_reasons} : Bytes{release_reasons};
    in.require(std::ranges::find(allowed, reason) != allowed.end(), violation::bad_reason);
    ack.reason = static_cast<Reason>(reason);
    if (!in.empty()) {
      read_properties(in, {reason_string, user_property});
    }
  }
  return in.finish(ack);
}

Parsed<Subscribe> parse_subscribe(const Frame& frame, Version version) {
  const bool subscribes = frame.type() == PacketType::subscribe;
  Reader in = open(frame, version, 2);
  Subscribe subscribe{.id = in.packet_id()};
  std::uint32_t identifier = 0;
  if (version == Version::v5) {
    const auto allowed = subscribes ? PropertySet{subscription_id, user_property} : PropertySet{user_property};
    identifier = read_properties(in, allowed).number(subscription_id).value_or(0);
  }
  in.require(!in.empty(), violation::no_filters);
  while (!in.empty()) {
    SubscriptionRequest request{.filter = to_text(in.binary())};
    in.fail_if(check_topic_filter(request.filter));
    if (subscribes) {
      request.options = read_options(in, version, identifier);
      in.require(!request.options.no_local || !split_shared(request.filter), violation::no_local_share);
    }
    in.require(subscribe.requests.size() < filters_per_packet_max, violation::too_large);
    subscribe.requests.push_back(request);
  }
  return in.finish(std::move(subscribe));
}

Parsed<Disconnect> parse_disconnect(const Frame& frame, Version version) {
  Reader in = open(frame, version, 0);
  Disconnect disconnect;
  if (version == Version::v5 && !in.empty()) {
    disconnect.reason = static_cast<Reason>(in.u8());
    if (!in.empty()) {
      disconnect.session_expiry_s =
          read_properties(in, {session_expiry, reason_string, user_property, server_reference}).number(session_expiry);
    }
  }
  return in.finish(disconnect);
}

const Violation* check_empty_packet(const Frame& frame, Version version) {
  if (const Violation* const fault = open(frame, version, 0).failure()) {
    return fault;
  }
  return frame.body().empty() ? nullptr : &violation::trailing_bytes;
}

std::string describe(const Frame& frame, Version version) {
  constexpr auto names = std::to_array<std::string_view>(
      {"a packet of type 0", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP", "SUBSCRIBE",
       "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH"});
  const std::string text = "in " + std::string(names[std::to_underlying(frame.type())]);
  Reader in(frame.body());
  std::string_view topic = frame.type() == PacketType::publish ? to_text(in.binary()) : "";
  if (frame.type() == PacketType::subscribe || frame.type() == PacketType::unsubscribe) {
    in.u16();
    if (version == Version::v5) {
      read_properties(in, {subscription_id, user_property});
    }
    for (bool is_sound = true; is_sound && !in.empty();) {
      const std::string_view filter = to_text(in.binary());
      in.take(frame.type() == PacketType::subscribe ? 1 : 0);
      is_sound = check_topic_filter(filter) == nullptr;
      topic = is_sound ? "" : filter;
    }
  }
  return topic.empty() ? text : text + ' ' + quote(topic);
}

}  // namespace ternmq::mqtt
