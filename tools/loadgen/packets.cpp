#include "loadgen/packets.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "mqtt/properties.hpp"
#include "mqtt/writer.hpp"

namespace ternmq::load {
namespace {

using mqtt::PacketType;
using mqtt::Version;

[[noreturn]] void reject(const mqtt::Frame& frame) {
  throw std::runtime_error(
      fmt::format("the broker sent a malformed or unexpected packet, which starts with {:#04x}", frame.whole.front()));
}

// For the codes of both 3.1.1 and 5.
std::string_view explain_refusal(std::uint8_t code) {
  switch (code) {
    case 0x01:
    case 0x84:
      return " (unsupported protocol version)";
    case 0x04:
    case 0x86:
      return " (bad user name or password)";
    case 0x05:
    case 0x87:
      return " (not authorised)";
    case 0x03:
    case 0x88:
    case 0x89:
    case 0x97:
      return " (unavailable, or over a limit)";
    default:
      return "";
  }
}

}  // namespace

void write_connect(Buffer& out, const Target& target, std::string_view client_id) {
  constexpr std::uint32_t kept_for_s = 3600;
  const unsigned clean_start = target.keeps_sessions ? 0 : 0x02;
  const bool v5 = target.version == Version::v5;
  const std::size_t properties_size = v5 && target.keeps_sessions ? 5 : 0;
  const auto size_of = [](const std::optional<std::string>& text) { return text ? 2 + text->size() : 0; };
  const std::size_t size =
      (v5 ? 13 : 12) + properties_size + client_id.size() + size_of(target.user) + size_of(target.password);
  auto writer = mqtt::Writer::packet(out, PacketType::connect, 0, size);
  writer.text("MQTT").u8(target.version);
  writer.u8(clean_start | (target.user ? 0x80U : 0U) | (target.password ? 0x40U : 0U)).u16(target.keep_alive_s);
  if (v5) {
    writer.varint(properties_size);
  }
  (properties_size != 0 ? writer.u8(mqtt::Property::session_expiry).u32(kept_for_s) : writer).text(client_id);
  if (target.user) {
    writer.text(*target.user);
  }
  if (target.password) {
    writer.text(*target.password);
  }
}

Welcome read_connack(const mqtt::Frame& frame, const Target& target) {
  using enum mqtt::Property;
  mqtt::Reader in(frame.body());
  in.u8();
  const std::uint8_t code = in.u8();
  if (frame.type() != PacketType::connack || in.failure() != nullptr) {
    reject(frame);
  }
  if (code != 0) {
    throw std::runtime_error(
        fmt::format("the broker refused CONNECT with code {:#04x}{}", code, explain_refusal(code)));
  }
  if (in.empty()) {
    return {.keep_alive_s = target.keep_alive_s};
  }
  const auto properties = mqtt::read_properties(
      in, {session_expiry, receive_maximum, maximum_qos, retain_available, maximum_packet_size, assigned_client_id,
           topic_alias_maximum, reason_string, user_property, wildcards_available, subscription_ids_available,
           shared_subscriptions_available, server_keep_alive, response_information, server_reference});
  return {static_cast<std::uint16_t>(properties.number(receive_maximum).value_or(UINT16_MAX)),
          static_cast<std::uint16_t>(properties.number(server_keep_alive).value_or(target.keep_alive_s))};
}

void write_subscribe(Buffer& out, Version version, std::span<const std::string> filters, mqtt::Qos qos) {
  std::size_t size = version == Version::v5 ? 3 : 2;
  for (const std::string& filter : filters) {
    size += 3 + filter.size();
  }
  auto writer = mqtt::Writer::packet(out, PacketType::subscribe, 2, size);
  writer.u16(1);
  if (version == Version::v5) {
    writer.varint(0);
  }
  for (const std::string& filter : filters) {
    writer.text(filter).u8(qos);
  }
}

void read_suback(const mqtt::Frame& frame, Version version, std::span<const std::string> filters, mqtt::Qos qos) {
  mqtt::Reader in(frame.body());
  in.u16();
  in.take(version == Version::v5 ? in.varint() : 0);
  if (filters.empty() || in.peek().size() != filters.size()) {
    reject(frame);
  }
  for (const std::string& filter : filters) {
    if (const std::uint8_t code = in.u8(); code != static_cast<std::uint8_t>(qos)) {
      throw std::runtime_error(code < 0x80 ? fmt::format("the broker granted only QoS {} for {}", code, filter)
                                           : fmt::format("the broker refused a subscription to {} with code {:#04x}{}",
                                                         filter, code, explain_refusal(code)));
    }
  }
}

void write_publish_head(Buffer& out, Version version, mqtt::OutgoingPublish head, std::uint64_t number) {
  head.id = mqtt::PacketId{static_cast<std::uint16_t>(number % UINT16_MAX + 1)};
  if (!mqtt::encode_publish_head(out, {version}, head)) {
    throw std::runtime_error("the payload is too large for MQTT");
  }
}

bool read_receipt(const mqtt::Frame& frame, Version version, Buffer& out) {
  const PacketType type = frame.type();
  if (type != PacketType::puback && type != PacketType::pubrec && type != PacketType::pubcomp) {
    reject(frame);
  }
  const auto receipt = mqtt::parse_acknowledgement(frame, version);
  if (!receipt) {
    reject(frame);
  }
  if (const auto code = static_cast<std::uint8_t>(receipt->reason); mqtt::is_failure(receipt->reason)) {
    throw std::runtime_error(
        fmt::format("the broker refused a message with code {:#04x}{}", code, explain_refusal(code)));
  }
  if (type == PacketType::pubrec) {
    mqtt::encode_acknowledgement(out, version, {.type = PacketType::pubrel, .id = receipt->id});
  }
  return type != PacketType::pubrec;
}

std::optional<mqtt::Publish> read_delivery(const mqtt::Frame& frame, Version version, Buffer& out) {
  if (frame.type() == PacketType::pubrel) {
    const mqtt::PacketId id = mqtt::Reader(frame.body()).packet_id();
    mqtt::encode_acknowledgement(out, version, {.type = PacketType::pubcomp, .id = id});
    return std::nullopt;
  }
  if (frame.type() != PacketType::publish) {
    reject(frame);
  }
  const auto message = mqtt::parse_publish(frame, version);
  if (!message) {
    reject(frame);
  }
  if (message->qos != mqtt::Qos::at_most_once) {
    const PacketType type = message->qos == mqtt::Qos::at_least_once ? PacketType::puback : PacketType::pubrec;
    mqtt::encode_acknowledgement(out, version, {.type = type, .id = message->id});
  }
  return *message;
}

}  // namespace ternmq::load
