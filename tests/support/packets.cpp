#include "support/packets.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>

namespace ternmq::test {
namespace {

enum class Kind : std::uint8_t { byte, two_bytes, four_bytes, variable, string, pair };

struct PropertyKind {
  unsigned code;
  std::string_view name;
  Kind kind;
};

using enum Kind;
constexpr auto property_kinds = std::to_array<PropertyKind>({
    {0x01, "format", byte},
    {0x02, "expiry", four_bytes},
    {0x03, "content_type", string},
    {0x08, "response_topic", string},
    {0x09, "correlation", string},
    {0x0B, "subscription", variable},
    {0x11, "session_expiry", four_bytes},
    {0x12, "assigned_id", string},
    {0x13, "keep_alive", two_bytes},
    {0x15, "auth_method", string},
    {0x16, "auth_data", string},
    {0x17, "problem_information", byte},
    {0x18, "will_delay", four_bytes},
    {0x19, "wants_response_information", byte},
    {0x1A, "response_information", string},
    {0x1F, "reason", string},
    {0x21, "receive_max", two_bytes},
    {0x22, "alias_max", two_bytes},
    {0x23, "alias", two_bytes},
    {0x24, "qos_max", byte},
    {0x25, "retain_available", byte},
    {0x26, "user", pair},
    {0x27, "packet_max", four_bytes},
});

void require(bool holds, const char* what) {
  if (!holds) {
    throw std::runtime_error(what);
  }
}

template <typename Key>
const PropertyKind& kind_by(Key PropertyKind::* column, Key key) {
  const auto* const found = std::ranges::find(property_kinds, key, column);
  require(found != property_kinds.end(), "unknown property");
  return *found;
}

std::string block(int version, const std::string& properties) {
  return version == v5 ? varint(properties.size()) + properties : "";
}

struct Cursor {
  std::string_view rest;

  std::string_view take(std::size_t size) {
    require(size <= rest.size(), "the server's packet is truncated");
    const std::string_view taken = rest.substr(0, size);
    rest.remove_prefix(size);
    return taken;
  }

  std::uint32_t number(std::size_t size) {
    std::uint32_t value = 0;
    for (const char c : take(size)) {
      value = value << 8 | static_cast<std::uint8_t>(c);
    }
    return value;
  }

  std::uint32_t variable_number() {
    for (std::uint32_t value = 0, shift = 0;; shift += 7) {
      const std::uint32_t digit = number(1);
      require(digit != 0 || shift == 0, "the server padded a length");
      value |= (digit & 0x7F) << shift;
      if (digit < 0x80) {
        return value;
      }
    }
  }

  std::string sized_text() { return std::string(take(number(2))); }

  std::string value(Kind kind) {
    if (kind == pair) {
      const std::string name = sized_text();
      return name + ":" + sized_text();
    }
    if (kind == string) {
      return sized_text();
    }
    return std::to_string(kind == variable ? variable_number() : number(1U << static_cast<unsigned>(kind)));
  }

  std::string properties() {
    std::string all;
    for (Cursor inner{take(variable_number())}; !inner.rest.empty();) {
      const PropertyKind& kind = kind_by(&PropertyKind::code, inner.number(1));
      all += fmt::format("{}{}={}", all.empty() ? "" : " ", kind.name, inner.value(kind.kind));
    }
    return all;
  }
};

std::string braced(const std::string& properties) { return properties.empty() ? "" : " {" + properties + "}"; }

Received decode_publish(int version, unsigned flags, Cursor& in) {
  Publish message{.topic = in.sized_text(), .qos = flags >> 1 & 3, .retain = (flags & 1) != 0, .dup = (flags & 8) != 0};
  message.id = message.qos != 0 ? in.number(2) : 0;
  require(message.qos == 0 || message.id != 0, "the server used packet identifier 0");
  const std::string properties = version == v5 ? in.properties() : "";
  message.payload = in.take(in.rest.size());
  const std::size_t size = message.payload.size();
  return {.summary = fmt::format("PUBLISH {}={}{}{}{}{}", message.topic,
                                 size > 60 ? fmt::format("({} bytes)", size) : message.payload,
                                 message.qos != 0 ? fmt::format(" q{} #{}", message.qos, message.id) : "",
                                 message.retain ? " retain" : "", message.dup ? " dup" : "", braced(properties)),
          .properties = properties,
          .message = message,
          .id = message.id};
}

Received decode_other(int version, unsigned type, Cursor& in) {
  constexpr std::array names{"RESERVED", "CONNECT",  "CONNACK",    "PUBLISH", "PUBACK",      "PUBREC",
                             "PUBREL",   "PUBCOMP",  "SUBSCRIBE",  "SUBACK",  "UNSUBSCRIBE", "UNSUBACK",
                             "PINGREQ",  "PINGRESP", "DISCONNECT", "AUTH"};
  Received received{.summary = names[type]};
  const auto add_reason = [&] { received.summary += fmt::format(" {:#04x}", in.number(1)); };
  if (received.summary == "CONNACK" || received.summary == "DISCONNECT") {
    const unsigned flags = received.summary == "CONNACK" ? in.number(1) : 0;
    require(flags <= 1, "the server set reserved CONNACK flags");
    add_reason();
    received.summary += flags != 0 ? " present" : "";
    received.properties = version == v5 ? in.properties() : "";
  } else if (received.summary != "PINGRESP") {
    const bool is_list = received.summary.ends_with("SUBACK");
    received.id = in.number(2);
    received.summary += fmt::format(" #{}", received.id);
    if (version == v5 && !is_list && !in.rest.empty()) {
      add_reason();
    }
    received.summary += braced(version == v5 && (is_list || !in.rest.empty()) ? in.properties() : "");
    while (is_list && !in.rest.empty()) {
      add_reason();
    }
  }
  return received;
}

}  // namespace

std::string u8(unsigned value) { return {static_cast<char>(value)}; }
std::string u16(unsigned value) { return u8(value >> 8) + u8(value); }
std::string u32(std::uint32_t value) { return u16(value >> 16) + u16(value); }

std::string varint(std::size_t value) {
  std::string digits;
  for (; value >= 128; value /= 128) {
    digits += u8(static_cast<unsigned>(value % 128 + 128));
  }
  return digits + u8(static_cast<unsigned>(value));
}

std::string text(std::string_view value) { return u16(static_cast<unsigned>(value.size())).append(value); }
std::string packet(unsigned first_byte, const std::string& body) { return u8(first_byte) + varint(body.size()) + body; }

std::string property(std::string_view name, std::uint32_t number) {
  const PropertyKind& kind = kind_by(&PropertyKind::name, name);
  return u8(kind.code) +
         (kind.kind == variable ? varint(number) : u32(number).substr(4 - (1U << static_cast<unsigned>(kind.kind))));
}

std::string property(std::string_view name, std::string_view value) {
  const PropertyKind& kind = kind_by(&PropertyKind::name, name);
  const std::size_t colon = value.find(':');
  return u8(kind.code) +
         (kind.kind == pair ? text(value.substr(0, colon)) + text(value.substr(colon + 1)) : text(value));
}

std::string encode(int version, const Connect& connect) {
  unsigned flags = (connect.clean ? 0x02 : 0) | (connect.user ? 0x80 : 0) | (connect.password ? 0x40 : 0);
  std::string payload = text(connect.id);
  if (const auto& will = connect.will) {
    flags |= 0x04 | will->qos << 3 | (will->retain ? 0x20 : 0);
    payload += block(version, will->properties) + text(will->topic) + text(will->payload);
  }
  payload += (connect.user ? text(*connect.user) : "") + (connect.password ? text(*connect.password) : "");
  return packet(0x10, text(version % 0x80 == v31 ? "MQIsdp" : "MQTT") + u8(version) + u8(flags) +
                          u16(connect.keep_alive_s) + block(version, connect.properties) + payload);
}

std::string encode(int version, const Publish& publish) {
  return packet(0x30 | (publish.dup ? 8 : 0) | publish.qos << 1 | (publish.retain ? 1 : 0),
                text(publish.topic) + (publish.qos != 0 ? u16(publish.id) : "") + block(version, publish.properties) +
                    publish.payload);
}

std::string encode(int version, const Subscribe& subscribe) {
  std::string body = u16(subscribe.id) + block(version, subscribe.properties);
  for (const auto& [filter, options] : subscribe.filters) {
    body += text(filter) + u8(options);
  }
  return packet(0x82, body);
}

std::string encode(int version, const Unsubscribe& unsubscribe) {
  std::string body = u16(unsubscribe.id) + block(version, "");
  for (const std::string& filter : unsubscribe.filters) {
    body += text(filter);
  }
  return packet(0xA2, body);
}

std::optional<Received> decode(int version, std::string_view bytes) {
  const auto ends_length = [](char c) { return static_cast<std::uint8_t>(c) < 0x80; };
  if (bytes.size() < 2 || std::ranges::none_of(bytes.substr(1, 4), ends_length)) {
    return std::nullopt;
  }
  Cursor stream{bytes};
  const unsigned first_byte = stream.number(1);
  const std::size_t body_size = stream.variable_number();
  if (stream.rest.size() < body_size) {
    return std::nullopt;
  }
  Cursor in{stream.take(body_size)};
  const unsigned type = first_byte >> 4;
  require(type == 3 || (first_byte & 15) == (type == 6 ? 2 : 0), "the server set reserved flags");
  Received received = type == 3 ? decode_publish(version, first_byte & 15, in) : decode_other(version, type, in);
  require(in.rest.empty(), "the server's packet has trailing bytes");
  received.size = bytes.size() - stream.rest.size();
  return received;
}

}  // namespace ternmq::test
