// Reads the packets that a client sends. Every result borrows its frame.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mqtt/frame.hpp"

namespace ternmq::mqtt {

struct Publish {
  std::string_view topic;
  Bytes properties;  // As sent, with the alias and the expiry among them.
  Bytes payload;
  std::optional<std::uint32_t> expiry_s;
  PacketId id{};
  std::uint16_t alias = 0;
  Qos qos = Qos::at_most_once;
  bool retain = false;
};

struct Protocol {
  Version version = Version::v311;
  bool bridge = false;  // Mosquitto's bridges set the top bit of the protocol level.
};

struct Connect {
  Protocol protocol;
  bool clean_start = false;
  bool wants_authentication_method = false;
  std::uint16_t keep_alive_s = 0;
  std::uint16_t receive_maximum = UINT16_MAX;
  std::uint16_t topic_alias_maximum = 0;
  std::uint32_t maximum_packet_size = UINT32_MAX;
  std::uint32_t session_expiry_s = 0;  // Before MQTT 5, derived from the clean session flag.
  std::uint32_t will_delay_s = 0;
  std::string_view client_id;
  std::optional<Publish> will;
  std::string_view user_name;  // Empty when absent.
  Bytes password;
};

// PUBACK, PUBREC, PUBREL or PUBCOMP.
struct Acknowledgement {
  PacketType type = PacketType::puback;
  Reason reason = Reason::success;
  PacketId id{};
};

enum class RetainHandling : std::uint8_t { send, send_if_new, do_not_send };

struct SubscriptionOptions {
  Qos qos = Qos::at_most_once;
  bool no_local = false;
  bool retain_as_published = false;
  RetainHandling retain_handling = RetainHandling::send;
  std::uint32_t identifier = 0;  // 0 for none.
};

struct SubscriptionRequest {
  std::string_view filter;
  SubscriptionOptions options;
};

// SUBSCRIBE, or UNSUBSCRIBE, whose requests have no options.
struct Subscribe {
  PacketId id{};
  std::vector<SubscriptionRequest> requests;
};

struct Disconnect {
  Reason reason = Reason::success;
  std::optional<std::uint32_t> session_expiry_s;
};

inline constexpr std::size_t filters_per_packet_max = 100'000;

// Reads only the start of a CONNECT, so that a fault in the rest can be answered in the client's version.
[[nodiscard]] Parsed<Protocol> parse_protocol(const Frame& frame);
[[nodiscard]] Parsed<Connect> parse_connect(const Frame& frame);
// Leaves the topic name to `check_topic_name`, which a caller can skip for a name that it knows.
[[nodiscard]] Parsed<Publish> parse_publish(const Frame& frame, Version version);
[[nodiscard]] Parsed<Acknowledgement> parse_acknowledgement(const Frame& frame, Version version);
[[nodiscard]] Parsed<Subscribe> parse_subscribe(const Frame& frame, Version version);
[[nodiscard]] Parsed<Disconnect> parse_disconnect(const Frame& frame, Version version);
// For PINGREQ. Null if it is well formed.
[[nodiscard]] const Violation* check_empty_packet(const Frame& frame, Version version);

// For the log of a refused packet: its type, and its topic or its first malformed filter.
[[nodiscard]] std::string describe(const Frame& frame, Version version);

}  // namespace ternmq::mqtt
