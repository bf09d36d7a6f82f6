#include "loadgen/packets.hpp"

#include <fmt/core.h>

#include <stdexcept>
#include <vector>

#include "mqtt/client_side.hpp"
#include "mqtt/properties.hpp"
#include "mqtt/reader.hpp"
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
  mqtt::encode_connect(out, {.protocol = {target.version},
                             .clean_start = !target.keeps_sessions,
                             .keep_alive_s = target.keep_alive_s,
                             .session_expiry_s = target.keeps_sessions ? kept_for_s : 0,
                             .client_id = client_id,
                             .user_name = target.user,
                             .password = to_bytes(target.password)});
}

ConnackLimits read_connack(const mqtt::Frame& frame, const Target& target) {
  const auto reply = mqtt::parse_connack(frame, target.version);
  if (!reply) {
    reject(frame);
  }
  if (const std::uint8_t code = reply->code; code != 0) {
    throw std::runtime_error(
        fmt::format("the broker refused CONNECT with code {:#04x}{}", code, explain_refusal(code)));
  }
  return {reply->connack.receive_maximum,
          static_cast<std::uint16_t>(reply->connack.server_keep_alive_s.value_or(target.keep_alive_s))};
}

void write_subscribe(Buffer& out, Version version, std::span<const std::string> filters, mqtt::Qos qos) {
  std::vector<mqtt::SubscriptionRequest> requests;
  for (const std::string& filter : filters) {
    requests.push_back({filter, {.qos = qos}});
  }
  mqtt::encode_subscribe(out, version, mqtt::PacketId{1}, requests);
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

std::vector<std::uint8_t> make_sample_properties() {
  Buffer out;
  const auto add = [&](mqtt::Property property, std::initializer_list<std::string_view> texts) {
    mqtt::Writer(out, 1).u8(property);
    for (const std::string_view text : texts) {
      mqtt::Writer(out, 2 + text.size()).text(text);
    }
  };
  add(mqtt::Property::content_type, {"application/octet-stream"});
  add(mqtt::Property::correlation_data, {"0123456789abcdef"});
  add(mqtt::Property::user_property, {"firmware", "1.2.3"});
  return {out.bytes().begin(), out.bytes().end()};
}

bool has_properties(Bytes received, Bytes sent) {
  bool has_all = true;
  mqtt::for_each_property(sent, [&](mqtt::Property /*which*/, Bytes whole) {
    has_all = has_all && to_text(received).contains(to_text(whole));
  });
  return has_all;
}

void write_publish_head(Buffer& out, Version version, mqtt::OutgoingPublish head, std::uint64_t number) {
  head.id = mqtt::PacketId{static_cast<std::uint16_t>(number % UINT16_MAX + 1)};
  if (!mqtt::encode_publish_head(out, {version}, head)) {
    throw std::runtime_error("the payload is too large for MQTT");
  }
}

bool read_publish_ack(const mqtt::Frame& frame, Version version, Buffer& out) {
  const PacketType type = frame.type();
  if (type != PacketType::puback && type != PacketType::pubrec && type != PacketType::pubcomp) {
    reject(frame);
  }
  const auto ack = mqtt::parse_acknowledgement(frame, version);
  if (!ack) {
    reject(frame);
  }
  if (const auto code = static_cast<std::uint8_t>(ack->reason); mqtt::is_failure(ack->reason)) {
    throw std::runtime_error(
        fmt::format("the broker refused a message with code {:#04x}{}", code, explain_refusal(code)));
  }
  if (type == PacketType::pubrec) {
    mqtt::encode_acknowledgement(out, version, {.type = PacketType::pubrel, .id = ack->id});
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
