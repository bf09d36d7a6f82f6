// Writes the packets that a server sends, in the client's version.
#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/buffer.hpp"
#include "mqtt/parse.hpp"

namespace ternmq::mqtt {

// What the encoders must know of the receiver.
struct Peer {
  Version version = Version::v311;
  std::uint32_t packet_bytes_max = UINT32_MAX;
};

// The CONNACK of an accepted connection. A value that equals MQTT 5's default is not sent.
struct Connack {
  bool session_present = false;
  bool retain_available = true;
  Qos maximum_qos = Qos::exactly_once;
  std::uint16_t receive_maximum = UINT16_MAX;
  std::uint16_t topic_alias_maximum = 0;
  std::optional<std::uint16_t> server_keep_alive_s;
  std::optional<std::uint32_t> session_expiry_s;
  std::optional<std::uint32_t> maximum_packet_size;
  std::string_view assigned_client_id;
};

struct OutgoingPublish {
  std::string_view topic;
  Bytes properties;  // The properties that are forwarded unchanged.
  std::size_t payload_size = 0;
  std::span<const std::uint32_t> subscription_ids;
  std::optional<std::uint32_t> expiry_s;
  PacketId id{};
  std::uint16_t alias = 0;
  Qos qos = Qos::at_most_once;
  bool retain = false;
  bool dup = false;
};

// These return false, and write nothing, if the packet is larger than the peer takes.
[[nodiscard]] bool encode_connack(Buffer& out, Peer peer, const Connack& connack);
// Everything before the payload, which the caller appends.
[[nodiscard]] bool encode_publish_head(Buffer& out, Peer peer, const OutgoingPublish& publish);
// SUBACK or UNSUBACK.
[[nodiscard]] bool encode_suback(Buffer& out, Peer peer, PacketType type, PacketId id, std::span<const Reason> reasons);

// These leave out the text if it does not fit, and write nothing where the peer's version has no way to say it.
void encode_refusal(Buffer& out, Peer peer, Reason reason, std::string_view text);
void encode_disconnect(Buffer& out, Peer peer, Reason reason, std::string_view text);

void encode_acknowledgement(Buffer& out, Version version, Acknowledgement ack);
void encode_pingresp(Buffer& out);

}  // namespace ternmq::mqtt
