// The packets that only a client writes or reads. Bridges and the tools use them.
#pragma once
#include <span>

#include "mqtt/encode.hpp"

namespace ternmq::mqtt {

// Every string must be shorter than 64 KiB. The will is written without properties.
void encode_connect(Buffer& out, const Connect& connect);
void encode_subscribe(Buffer& out, Version version, PacketId id, std::span<const SubscriptionRequest> requests);
void encode_pingreq(Buffer& out);

struct ConnackPacket {
  std::uint8_t code = 0;  // The return code, or in MQTT 5 the reason code. 0 means accepted.
  Connack connack;
};

[[nodiscard]] Parsed<ConnackPacket> parse_connack(const Frame& frame, Version version);
// The code for each filter.
[[nodiscard]] Parsed<Bytes> parse_suback(const Frame& frame, Version version);

// What a CONNACK's code means, in words.
std::string_view explain_refusal(std::uint8_t code);

}  // namespace ternmq::mqtt
