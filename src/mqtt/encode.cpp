#include "mqtt/encode.hpp"

#include "mqtt/properties.hpp"
#include "mqtt/writer.hpp"

namespace ternmq::mqtt {
namespace {

bool fits(Peer peer, std::size_t body_size) {
  return body_size <= varint_max && packet_size(body_size) <= peer.packet_bytes_max;
}

void add_text(Buffer& properties, Property property, std::string_view text) {
  if (!text.empty()) {
    Writer(properties, 3 + text.size()).u8(property).text(text);
  }
}

// CONNACK and DISCONNECT in MQTT 5: a few fixed bytes, then properties.
bool encode_with_properties(Buffer& out, Peer peer, PacketType type, Bytes fixed, Bytes properties) {
  const std::size_t body_size = fixed.size() + varint_size(properties.size()) + properties.size();
  if (!fits(peer, body_size)) {
    return false;
  }
  Writer::packet(out, type, 0, body_size).bytes(fixed).varint(properties.size()).bytes(properties);
  return true;
}

void encode_with_reason_string(Buffer& out, Peer peer, PacketType type, Bytes fixed, std::string_view text) {
  Buffer properties;
  add_text(properties, Property::reason_string, text);
  if (!encode_with_properties(out, peer, type, fixed, properties.bytes())) {
    encode_with_properties(out, peer, type, fixed, {});
  }
}

std::optional<std::uint8_t> old_return_code(Reason reason) {
  switch (reason) {
    case Reason::unsupported_protocol_version:
      return 1;
    case Reason::client_identifier_not_valid:
      return 2;
    case Reason::quota_exceeded:
    case Reason::server_shutting_down:
      return 3;
    case Reason::bad_user_name_or_password:
      return 4;
    case Reason::not_authorized:
      return 5;
    default:
      return std::nullopt;  // v3.1.1 [MQTT-3.2.2-6]
  }
}

Buffer connack_properties(const Connack& connack) {
  Buffer properties;
  if (connack.session_expiry_s) {
    Writer(properties, 5).u8(Property::session_expiry).u32(*connack.session_expiry_s);
  }
  if (connack.receive_maximum != UINT16_MAX) {
    Writer(properties, 3).u8(Property::receive_maximum).u16(connack.receive_maximum);
  }
  if (connack.maximum_qos != Qos::exactly_once) {
    Writer(properties, 2).u8(Property::maximum_qos).u8(connack.maximum_qos);
  }
  if (!connack.retain_available) {
    Writer(properties, 2).u8(Property::retain_available).u8(0);
  }
  if (connack.maximum_packet_size) {
    Writer(properties, 5).u8(Property::maximum_packet_size).u32(*connack.maximum_packet_size);
  }
  if (connack.topic_alias_maximum != 0) {
    Writer(properties, 3).u8(Property::topic_alias_maximum).u16(connack.topic_alias_maximum);
  }
  if (connack.server_keep_alive_s) {
    Writer(properties, 3).u8(Property::server_keep_alive).u16(*connack.server_keep_alive_s);
  }
  add_text(properties, Property::assigned_client_id, connack.assigned_client_id);
  return properties;
}

std::size_t properties_size(const OutgoingPublish& publish) {
  std::size_t size = publish.properties.size() + (publish.expiry_s ? 5 : 0) + (publish.alias != 0 ? 3 : 0);
  for (const std::uint32_t id : publish.subscription_ids) {
    size += 1 + varint_size(id);
  }
  return size;
}

void write_properties(Writer& writer, const OutgoingPublish& publish) {
  if (publish.expiry_s) {
    writer.u8(Property::message_expiry).u32(*publish.expiry_s);
  }
  if (publish.alias != 0) {
    writer.u8(Property::topic_alias).u16(publish.alias);
  }
  for (const std::uint32_t id : publish.subscription_ids) {
    writer.u8(Property::subscription_id).varint(id);
  }
  writer.bytes(publish.properties);
}

}  // namespace

bool encode_connack(Buffer& out, Peer peer, const Connack& connack) {
  const bool says_present = connack.session_present && peer.version != Version::v31;
  const std::array<std::uint8_t, 2> fixed{static_cast<std::uint8_t>(says_present), 0};
  if (peer.version == Version::v5) {
    return encode_with_properties(out, peer, PacketType::connack, fixed, connack_properties(connack).bytes());
  }
  Writer::packet(out, PacketType::connack, 0, fixed.size()).bytes(fixed);
  return true;
}

bool encode_publish_head(Buffer& out, Peer peer, const OutgoingPublish& publish) {
  const bool v5 = peer.version == Version::v5;
  const bool has_id = publish.qos != Qos::at_most_once;
  const std::size_t properties = v5 ? properties_size(publish) : 0;
  const std::size_t head =
      2 + publish.topic.size() + (has_id ? 2 : 0) + (v5 ? varint_size(properties) + properties : 0);
  const std::size_t body_size = head + publish.payload_size;
  if (!fits(peer, body_size)) {
    return false;
  }
  Writer writer(out, 1 + varint_size(body_size) + head);
  writer.u8(0x30U | (publish.dup ? 8 : 0) | static_cast<unsigned>(publish.qos) << 1 | (publish.retain ? 1 : 0));
  writer.varint(body_size).text(publish.topic);
  if (has_id) {
    writer.u16(publish.id);
  }
  if (v5) {
    write_properties(writer.varint(properties), publish);
  }
  return true;
}

bool encode_suback(Buffer& out, Peer peer, PacketType type, PacketId id, std::span<const Reason> reasons) {
  const bool v5 = peer.version == Version::v5;
  if (!v5 && type == PacketType::unsuback) {
    reasons = {};
  }
  const std::size_t body_size = (v5 ? 3 : 2) + reasons.size();
  if (!fits(peer, body_size)) {
    return false;
  }
  Writer writer = Writer::packet(out, type, 0, body_size);
  writer.u16(id);
  if (v5) {
    writer.varint(0);
  }
  for (const Reason reason : reasons) {
    writer.u8(!v5 && is_failure(reason) ? Reason::unspecified_error : reason);
  }
  return true;
}

void encode_refusal(Buffer& out, Peer peer, Reason reason, std::string_view text) {
  if (peer.version == Version::v5) {
    const std::array<std::uint8_t, 2> fixed{0, static_cast<std::uint8_t>(reason)};
    encode_with_reason_string(out, peer, PacketType::connack, fixed, text);
  } else if (const auto code = old_return_code(reason)) {
    Writer::packet(out, PacketType::connack, 0, 2).u8(0).u8(*code);
  }
}

void encode_disconnect(Buffer& out, Peer peer, Reason reason, std::string_view text) {
  if (peer.version == Version::v5) {
    const std::array fixed{static_cast<std::uint8_t>(reason)};
    encode_with_reason_string(out, peer, PacketType::disconnect, fixed, text);
  }
}

void encode_acknowledgement(Buffer& out, Version version, Acknowledgement ack) {
  const bool has_reason = version == Version::v5 && ack.reason != Reason::success;
  Writer writer = Writer::packet(out, ack.type, ack.type == PacketType::pubrel ? 2 : 0, has_reason ? 3 : 2);
  writer.u16(ack.id);
  if (has_reason) {
    writer.u8(ack.reason);
  }
}

void encode_pingresp(Buffer& out) { Writer::packet(out, PacketType::pingresp, 0, 0); }

}  // namespace ternmq::mqtt
