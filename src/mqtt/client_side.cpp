#include "mqtt/client_side.hpp"

#include "mqtt/properties.hpp"
#include "mqtt/writer.hpp"

namespace ternmq::mqtt {
namespace {

void add_field(Buffer& body, std::string_view text) { Writer(body, 2 + text.size()).text(text); }

// Before MQTT 5 a password needs a user name, if only an empty one.
bool has_user_name(const Connect& connect) {
  return !connect.user_name.empty() || (!connect.password.empty() && connect.protocol.version != Version::v5);
}

unsigned flags_of(const Connect& connect) {
  const unsigned will = connect.will ? 0x04U | static_cast<unsigned>(connect.will->qos) << 3 : 0;
  return will | (connect.will && connect.will->retain ? 0x20 : 0) | (connect.clean_start ? 0x02 : 0) |
         (has_user_name(connect) ? 0x80 : 0) | (connect.password.empty() ? 0 : 0x40);
}

// Those that have their default values are left out.
void add_properties(Buffer& body, const Connect& connect) {
  Buffer properties;
  if (connect.session_expiry_s != 0) {
    Writer(properties, 5).u8(Property::session_expiry).u32(connect.session_expiry_s);
  }
  if (connect.receive_maximum != UINT16_MAX) {
    Writer(properties, 3).u8(Property::receive_maximum).u16(connect.receive_maximum);
  }
  if (connect.maximum_packet_size != UINT32_MAX) {
    Writer(properties, 5).u8(Property::maximum_packet_size).u32(connect.maximum_packet_size);
  }
  Writer(body, 1 + properties.size()).varint(properties.size()).bytes(properties.bytes());
}

}  // namespace

void encode_connect(Buffer& out, const Connect& connect) {
  const auto [version, is_bridge] = connect.protocol;
  Buffer body;
  add_field(body, version == Version::v31 ? "MQIsdp" : "MQTT");
  Writer(body, 4)
      .u8(static_cast<unsigned>(version) | (is_bridge ? 0x80 : 0))
      .u8(flags_of(connect))
      .u16(connect.keep_alive_s);
  if (version == Version::v5) {
    add_properties(body, connect);
  }
  add_field(body, connect.client_id);
  if (connect.will) {
    if (version == Version::v5) {
      Writer(body, 1).varint(0);
    }
    add_field(body, connect.will->topic);
    add_field(body, to_text(connect.will->payload));
  }
  if (has_user_name(connect)) {
    add_field(body, connect.user_name);
  }
  if (!connect.password.empty()) {
    add_field(body, to_text(connect.password));
  }
  Writer::packet(out, PacketType::connect, 0, body.size()).bytes(body.bytes());
}

void encode_subscribe(Buffer& out, Version version, PacketId id, std::span<const SubscriptionRequest> requests) {
  const bool v5 = version == Version::v5;
  Buffer body;
  Writer(body, 2).u16(id);
  if (v5) {
    Writer(body, 1).varint(0);
  }
  for (const auto& [filter, options] : requests) {
    add_field(body, filter);
    Writer(body, 1).u8(static_cast<unsigned>(options.qos) | (v5 && options.no_local ? 0x04 : 0) |
                       (v5 && options.retain_as_published ? 0x08 : 0));
  }
  Writer::packet(out, PacketType::subscribe, 2, body.size()).bytes(body.bytes());
}

void encode_pingreq(Buffer& out) { Writer::packet(out, PacketType::pingreq, 0, 0); }

Parsed<ConnackPacket> parse_connack(const Frame& frame, Version version) {
  using enum Property;
  Reader in(frame.body());
  in.require(frame.type() == PacketType::connack, violation::unexpected_packet);
  ConnackPacket connack_packet;
  Connack& connack = connack_packet.connack;
  connack.session_present = (in.u8() & 1) != 0;
  connack_packet.code = in.u8();
  // A server that does not know MQTT 5 refuses in the old form.
  if (version == Version::v5 && !in.empty()) {
    const Properties properties = read_properties(
        in, {session_expiry, receive_maximum, maximum_qos, retain_available, maximum_packet_size, assigned_client_id,
             topic_alias_maximum, reason_string, user_property, wildcards_available, subscription_ids_available,
             shared_subscriptions_available, server_keep_alive, response_information, server_reference});
    connack.retain_available = properties.number(retain_available) != 0;
    connack.maximum_qos = static_cast<Qos>(properties.number(maximum_qos).value_or(2));
    connack.receive_maximum = static_cast<std::uint16_t>(properties.number(receive_maximum).value_or(UINT16_MAX));
    connack.topic_alias_maximum = static_cast<std::uint16_t>(properties.number(topic_alias_maximum).value_or(0));
    connack.maximum_packet_size = properties.number(maximum_packet_size);
    connack.server_keep_alive_s = properties.number(server_keep_alive);
  }
  return in.finish(connack_packet);
}

Parsed<Bytes> parse_suback(const Frame& frame, Version version) {
  Reader in(frame.body());
  in.u16();
  if (version == Version::v5) {
    read_properties(in, {Property::reason_string, Property::user_property});
  }
  return in.finish(in.take(in.peek().size()));
}

std::string_view explain_refusal(std::uint8_t code) {
  switch (code) {
    case 1:
    case 0x84:
      return "it does not speak this version of MQTT";
    case 2:
    case 0x85:
      return "it does not accept the client id";
    case 4:
    case 0x86:
      return "the user name or the password is wrong";
    case 5:
    case 0x87:
      return "the bridge is not authorised";
    case 0x9A:
      return "it has no retained messages";
    case 0x9B:
      return "it does not offer the QoS of the will";
    default:
      return "it cannot serve the bridge now";
  }
}

}  // namespace ternmq::mqtt
