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
  constexpr std::size_t longest_header = 5;
  std::size_t body_size = 0;
  for (std::size_t at = 1; at < stream.size(); ++at) {
    body_size |= std::size_t{stream[at] & 0x7FU} << (7 * (at - 1));
    if (stream[at] < 0x80) {
      const std::size_t size = at + 1 + body_size;
      if (size > packet_bytes_max) [[unlikely]] {
        return std::unexpected(&violation::too_large);
      }
      return size <= stream.size() ? Frame{stream.first(size), at + 1} : Frame{};
    }
    if (at + 1 == longest_header) {
      return std::unexpected(&violation::bad_varint);
    }
  }
  return Frame{};
}

// MQTT 5 demands the shortest form of a length. Older versions do not, and some devices pad it.
inline bool has_padded_length(const Frame& frame) {
  return frame.header_size > 2 && frame.whole[frame.header_size - 1] == 0;
}

}  // namespace ternmq::mqtt
