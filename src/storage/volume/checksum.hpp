// The checksums on all that is stored: CRC-32, from zlib.
#pragma once
#include <optional>
#include <vector>

#include "base/fields.hpp"
#include "storage/volume/volume.hpp"

namespace ternmq::storage {

[[nodiscard]] std::uint32_t crc_of(Bytes bytes, std::uint32_t before = 0);

// A block's last 8 bytes are its number and its checksum, so one that lands in the wrong place is noticed too.
inline constexpr std::size_t stamp_bytes = 8;
void stamp(MutableBytes block, std::uint64_t number);
[[nodiscard]] bool has_stamp(Bytes block, std::uint64_t number);

// One stamped block that starts with the value's fields.
template <typename T>
std::vector<std::uint8_t> to_block(const T& value, std::uint64_t number = 0) {
  std::vector<std::uint8_t> block(block_bytes);
  fields::write(block.data(), value);
  stamp(block, number);
  return block;
}

template <typename T>
std::optional<T> from_block(Bytes block, std::uint64_t number = 0) {
  T value;
  return has_stamp(block, number) && fields::read(block, value) ? std::optional{value} : std::nullopt;
}

// Eight characters as a little-endian number.
consteval std::uint64_t magic_of(std::string_view letters) {
  std::uint64_t number = 0;
  for (std::size_t at = letters.size(); at > 0; --at) {
    number = number << 8 | static_cast<std::uint8_t>(letters[at - 1]);
  }
  return number;
}

// The error for a format version that this release cannot read.
[[nodiscard]] Fault other_version(std::string_view format, std::uint32_t found, std::uint32_t known);

}  // namespace ternmq::storage
