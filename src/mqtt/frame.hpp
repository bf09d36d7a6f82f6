// Finds where packets end in a stream of bytes.
#pragma once
#include <cstdint>

#include "base/bytes.hpp"
#include "mqtt/violation.hpp"

namespace ternmq::mqtt {

// Borrows the stream. It is empty while the packet has not arrived whole.
struct Frame {
  Bytes whole;
  std::size_t header_size = 0;

  [[nodiscard]] bool empty() const { return whole.empty(); }
  [[nodiscard]] PacketType type() const { return static_cast<PacketType>(whole[0] >> 4); }
  [[nodiscard]] unsigned flags() const { return whole[0] & 0x0FU; }
  [[nodiscard]] Bytes body() const { return whole.subspan(header_size); }
};

// Refuses an oversized packet by its header, before its body arrives.
[[nodiscard]] inline Parsed<Frame> next_frame(Bytes stream, std::size_t packet_bytes_max) {
  const Varint length = get_varint(stream.data(), stream.size(), 1);
  if (length.end == 0) [[unlikely]] {
    return stream.size() > varint_bytes_max ? std::unexpected(&violation::bad_varint) : Parsed<Frame>{};
  }
  const std::size_t size = length.end + length.value;
  if (size > packet_bytes_max) [[unlikely]] {
    return std::unexpected(&violation::too_large);
  }
  return size <= stream.size() ? Frame{stream.first(size), length.end} : Frame{};
}

// MQTT 5 demands the shortest form of a length. Older versions do not, and some devices pad it.
inline bool has_padded_length(const Frame& frame) { return is_padded_varint(frame.whole.data(), 1, frame.header_size); }

}  // namespace ternmq::mqtt
