// A burst is a run of plain PUBLISH packets on one topic, such as a sensor sends. It can be routed as a unit.
#pragma once
#include <algorithm>
#include <string_view>

#include "mqtt/frame.hpp"

namespace ternmq::mqtt {

// Plain means QoS 0 with no flags or properties, so every subscriber with the same MQTT version gets identical bytes.
inline constexpr std::uint8_t plain_publish_byte = 0x30;

// A burst is far smaller than 64 KiB.
struct BurstCount {
  std::uint16_t packets = 0;
  std::uint16_t payload_bytes = 0;

  void add(std::size_t payload_size) {
    ++packets;
    payload_bytes = static_cast<std::uint16_t>(payload_bytes + payload_size);
  }
};

// Borrows the stream.
struct Burst {
  Bytes packets;
  std::string_view topic;
  Version version = Version::v311;
  BurstCount count;

  // The bytes between a packet's fixed header and its payload.
  [[nodiscard]] std::size_t head_size() const { return 2 + topic.size() + (version == Version::v5 ? 1 : 0); }

  template <typename Visit>
  void for_each_payload(Visit visit) const {
    for (Bytes rest = packets; !rest.empty();) {
      const Frame frame = *next_frame(rest, rest.size());
      rest = rest.subspan(frame.whole.size());
      visit(frame.body().subspan(head_size()));
    }
  }
};

struct BurstLimits {
  std::size_t bytes_max;
  std::size_t packet_bytes_max;
  std::size_t payload_bytes_max;
};

// How many bytes at the start of `rest` are whole plain packets with this head: a topic, and in MQTT 5 an empty list of
// properties. It stops before anything else, malformed or not.
[[nodiscard]] inline std::size_t measure_burst(Bytes head, Bytes rest, const BurstLimits& limits, BurstCount& count) {
  rest = rest.first(std::min(rest.size(), limits.bytes_max));
  const std::size_t offered = rest.size();
  while (!rest.empty() && rest.front() == plain_publish_byte) {
    const auto frame = next_frame(rest, limits.packet_bytes_max);
    if (!frame || frame->empty() || has_padded_length(*frame)) {
      break;
    }
    const Bytes body = frame->body();
    if (body.size() < head.size() || body.size() - head.size() > limits.payload_bytes_max ||
        std::memcmp(body.data(), head.data(), head.size()) != 0) {
      break;
    }
    count.add(body.size() - head.size());
    rest = rest.subspan(frame->whole.size());
  }
  return offered - rest.size();
}

}  // namespace ternmq::mqtt
