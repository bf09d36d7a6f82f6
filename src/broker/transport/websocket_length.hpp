// A WebSocket frame's length: seven bits of its second byte, and then none, two or eight more bytes.
// tests/proofs reads this file too, so it keeps to the C++ that CBMC knows.
#pragma once
#include <cstddef>
#include <cstdint>

namespace ternmq {
namespace broker {
namespace websocket_length {

// Both sizes count the first byte too.
constexpr std::size_t size_told_by(std::uint8_t first_byte) {
  const unsigned code = first_byte & 0x7FU;
  return code < 126 ? 1 : 1 + (2U << 2 * (code - 126));
}

constexpr std::size_t size_for(std::uint64_t length) { return length < 126 ? 1 : 1 + (length > 0xFFFF ? 8U : 2U); }

// `bytes` must hold at least `size_told_by(bytes[0])` bytes.
inline std::uint64_t get(const std::uint8_t* bytes) {
  const std::size_t size = size_told_by(bytes[0]);
  std::uint64_t length = size == 1 ? bytes[0] & 0x7FU : 0;
  for (std::size_t at = 1; at < size; ++at) {
    length = length << 8 | bytes[at];
  }
  return length;
}

// Leaves the bit for a mask clear. Returns the end of what it wrote.
inline std::uint8_t* put(std::uint8_t* at, std::uint64_t length) {
  const std::size_t more = size_for(length) - 1;
  *at++ = static_cast<std::uint8_t>(more == 0 ? length : 126 + more / 8);
  for (std::size_t left = more; left > 0; --left) {
    *at++ = static_cast<std::uint8_t>(length >> 8 * (left - 1));
  }
  return at;
}

}  // namespace websocket_length
}  // namespace broker
}  // namespace ternmq
