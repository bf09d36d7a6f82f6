// MQTT 5 properties: which exist, and how they are read.
#pragma once
#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>

#include "base/buffer.hpp"
#include "mqtt/reader.hpp"

namespace ternmq::mqtt {

enum class Property : std::uint8_t {
  payload_format = 0x01,
  message_expiry = 0x02,
  content_type = 0x03,
  response_topic = 0x08,
  correlation_data = 0x09,
  subscription_id = 0x0B,
  session_expiry = 0x11,
  assigned_client_id = 0x12,
  server_keep_alive = 0x13,
  authentication_method = 0x15,
  authentication_data = 0x16,
  request_problem_information = 0x17,
  will_delay = 0x18,
  request_response_information = 0x19,
  response_information = 0x1A,
  server_reference = 0x1C,
  reason_string = 0x1F,
  receive_maximum = 0x21,
  topic_alias_maximum = 0x22,
  topic_alias = 0x23,
  maximum_qos = 0x24,
  retain_available = 0x25,
  user_property = 0x26,
  maximum_packet_size = 0x27,
  wildcards_available = 0x28,
  subscription_ids_available = 0x29,
  shared_subscriptions_available = 0x2A,
};

inline constexpr Property last_property = Property::shared_subscriptions_available;

class PropertySet {
 public:
  constexpr PropertySet(std::initializer_list<Property> properties = {}) {
    for (const Property property : properties) {
      add(property);
    }
  }

  constexpr void add(Property property) { bits_ |= std::uint64_t{1} << static_cast<unsigned>(property); }
  [[nodiscard]] constexpr bool has(Property property) const {
    return property <= last_property && (bits_ >> static_cast<unsigned>(property) & 1) != 0;
  }

 private:
  std::uint64_t bits_ = 0;
};

// The properties that a message keeps unchanged from hop to hop.
inline constexpr PropertySet forwarded_properties{Property::payload_format, Property::content_type,
                                                  Property::response_topic, Property::correlation_data,
                                                  Property::user_property};

// A checked block of properties. Text and binary values stay in `encoded`, which borrows the packet.
struct Properties {
  Bytes encoded;
  PropertySet present;
  std::array<std::uint32_t, static_cast<std::size_t>(last_property) + 1> numbers{};

  [[nodiscard]] std::optional<std::uint32_t> number(Property property) const {
    return present.has(property) ? std::optional{numbers[static_cast<std::size_t>(property)]} : std::nullopt;
  }
};

// Reads the block's length and the block. An error is recorded in `in`.
Properties read_properties(Reader& in, PropertySet allowed);

// Checks a block that was stored without its length.
[[nodiscard]] bool are_forwarded_properties(Bytes encoded);

// Takes the first property, with its identifier, off a checked block.
Bytes take_property(Bytes& encoded);

template <typename Visit>
void for_each_property(Bytes encoded, Visit visit) {
  while (!encoded.empty()) {
    const Bytes whole = take_property(encoded);
    visit(static_cast<Property>(whole.front()), whole);
  }
}

// Copies a checked block, without what applies to one hop only: alias, expiry and will delay.
void copy_forwarded_properties(Bytes encoded, Buffer& out);

}  // namespace ternmq::mqtt
