// Borrowed runs of bytes, and their conversion to and from text.
#pragma once
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace ternmq {

using Bytes = std::span<const std::uint8_t>;
using MutableBytes = std::span<std::uint8_t>;

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

inline Bytes to_bytes(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

inline std::string_view to_text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

// Returns the end of the copy. Unlike memcpy, it takes an empty span with no address.
inline std::uint8_t* copy_bytes(std::uint8_t* to, Bytes from) {
  if (!from.empty()) {
    std::memcpy(to, from.data(), from.size());
  }
  return to + from.size();
}

}  // namespace ternmq
