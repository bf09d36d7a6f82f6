// The packets that only a client writes or reads. Failures are exceptions.
#pragma once
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loadgen/payload.hpp"
#include "loadgen/target.hpp"
#include "mqtt/encode.hpp"

namespace ternmq::load {

struct ConnackLimits {
  std::uint16_t in_flight_max = UINT16_MAX;
  std::uint16_t keep_alive_s = 0;
};

void write_connect(Buffer& out, const Target& target, std::string_view client_id);
ConnackLimits read_connack(const mqtt::Frame& frame, const Target& target);

void write_subscribe(Buffer& out, mqtt::Version version, std::span<const std::string> filters, mqtt::Qos qos);
// Throws unless each filter was granted at `qos`.
void read_suback(const mqtt::Frame& frame, mqtt::Version version, std::span<const std::string> filters, mqtt::Qos qos);

// What an application's messages typically carry under MQTT 5: a content type, correlation data and a user property.
std::vector<std::uint8_t> make_sample_properties();
// Whether `received` has each of the `sent` properties. A broker may change their order.
bool has_properties(Bytes received, Bytes sent);

// The caller appends the payload. The packet id follows from `number`.
void write_publish_head(Buffer& out, mqtt::Version version, mqtt::OutgoingPublish head, std::uint64_t number);
// Handles PUBACK, PUBREC or PUBCOMP. Returns whether the message's exchange is complete.
bool read_publish_ack(const mqtt::Frame& frame, mqtt::Version version, Buffer& out);
// Handles PUBLISH or PUBREL, and appends any acknowledgement to `out`.
std::optional<mqtt::Publish> read_delivery(const mqtt::Frame& frame, mqtt::Version version, Buffer& out);

}  // namespace ternmq::load
