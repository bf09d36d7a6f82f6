// MQTT's variable-length integers, and the size of a packet.
// tests/proofs reads this file too, so it keeps to the C++ that CBMC knows.
#pragma once
#include <cstddef>
#include <cstdint>

namespace ternmq {
namespace mqtt {

constexpr std::uint32_t varint_max = 268435455;
constexpr std::size_t varint_bytes_max = 4;

constexpr std::size_t varint_size(std::size_t value) {
  return 1U + (value >= 1U << 7 ? 1 : 0) + (value >= 1U << 14 ? 1 : 0) + (value >= 1U << 21 ? 1 : 0);
}

constexpr std::size_t packet_size(std::size_t body_size) { return 1 + varint_size(body_size) + body_size; }

// Returns the end of what it wrote.
inline std::uint8_t* put_varint(std::uint8_t* at, std::size_t value) {
  for (; value >= 0x80; value >>= 7) {
    *at++ = static_cast<std::uint8_t>(value | 0x80);
  }
  *at = static_cast<std::uint8_t>(value);
  return at + 1;
}

struct Varint {
  std::size_t value;
  std::size_t end;  // 0 if it does not end within the bytes, or within four.
};

// Reads the integer at offset `start`. Accepts one that is not in its shortest form.
inline Varint get_varint(const std::uint8_t* bytes, std::size_t size, std::size_t start) {
  if (start < size && bytes[start] < 0x80) {
    const Varint small = {bytes[start], start + 1};
    return small;
  }
  std::size_t value = start < size ? bytes[start] & 0x7FU : 0;
  for (std::size_t at = start + 1; at < size; ++at) {
    value |= static_cast<std::size_t>(bytes[at] & 0x7FU) << (7 * (at - start));
    if (bytes[at] < 0x80) {
      const Varint whole = {value, at + 1};
      return whole;
    }
    if (at + 1 == start + varint_bytes_max) {
      break;
    }
  }
  const Varint none = {0, 0};
  return none;
}

inline bool is_padded_varint(const std::uint8_t* bytes, std::size_t start, std::size_t end) {
  return end > start + 1 && bytes[end - 1] == 0;
}

}  // namespace mqtt
}  // namespace ternmq
