#include "mqtt/properties.hpp"

#include "mqtt/topic.hpp"

namespace ternmq::mqtt {
namespace {

std::uint32_t nonzero(Reader& in, std::uint32_t value, const Violation& otherwise = violation::bad_property_value) {
  in.require(value != 0, otherwise);
  return value;
}

// Returns 0 for a value that is not a number.
std::uint32_t read_value(Reader& in, Property property) {
  using enum Property;
  switch (property) {
    case payload_format:
    case maximum_qos:
    case retain_available:
    case wildcards_available:
    case subscription_ids_available:
    case shared_subscriptions_available:
    case request_problem_information:
    case request_response_information: {
      const std::uint8_t flag = in.u8();
      in.require(flag <= 1, violation::bad_property_value);
      return flag;
    }
    case topic_alias_maximum:
    case server_keep_alive:
      return in.u16();
    case receive_maximum:
      return nonzero(in, in.u16());
    case topic_alias:
      return nonzero(in, in.u16(), violation::bad_alias);
    case message_expiry:
    case session_expiry:
    case will_delay:
      return in.u32();
    case maximum_packet_size:
      return nonzero(in, in.u32());
    case subscription_id:
      return nonzero(in, in.varint());
    case response_topic:
      in.require(check_topic_name(in.text()) == nullptr, violation::bad_property_value);
      return 0;
    case user_property:
      in.text();
      [[fallthrough]];
    case content_type:
    case assigned_client_id:
    case response_information:
    case authentication_method:
    case server_reference:
    case reason_string:
      in.text();
      return 0;
    case correlation_data:
    case authentication_data:
      in.binary();
      return 0;
    default:
      in.fail(violation::misplaced_property);
      return 0;
  }
}

Properties read_block(Reader& block, PropertySet allowed) {
  Properties properties{.encoded = block.peek()};
  while (!block.empty()) {
    const auto property = static_cast<Property>(block.u8());
    if (!allowed.has(property)) {
      block.fail(violation::misplaced_property);
      break;
    }
    block.require(property == Property::user_property || !properties.present.has(property),
                  violation::repeated_property);
    properties.present.add(property);
    properties.numbers[static_cast<std::size_t>(property)] = read_value(block, property);
  }
  return properties;
}

}  // namespace

Properties read_properties(Reader& in, PropertySet allowed) {
  Reader block(in.take(in.varint()));
  const Properties properties = read_block(block, allowed);
  in.fail_if(block.failure());
  return properties;
}

bool are_forwarded_properties(Bytes encoded) {
  Reader block(encoded);
  read_block(block, forwarded_properties);
  return block.failure() == nullptr;
}

Bytes take_property(Bytes& encoded) {
  Reader block(encoded);
  read_value(block, static_cast<Property>(block.u8()));
  const Bytes whole = encoded.first(encoded.size() - block.peek().size());
  encoded = block.peek();
  return whole;
}

void copy_forwarded_properties(Bytes encoded, Buffer& out) {
  constexpr PropertySet one_hop{Property::topic_alias, Property::message_expiry, Property::will_delay};
  for_each_property(encoded, [&](Property property, Bytes whole) {
    if (!one_hop.has(property)) {
      out.append(whole);
    }
  });
}

}  // namespace ternmq::mqtt
