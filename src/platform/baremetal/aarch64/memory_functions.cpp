// The C library's memory functions.
#include "platform/baremetal/block_moves.hpp"

using namespace ternmq::metal::blocks;

extern "C" {

void* memmove(void* destination, const void* source, std::size_t size) noexcept {
  auto* const to = static_cast<std::uint8_t*>(destination);
  const auto* const from = static_cast<const std::uint8_t*>(source);
  size <= short_bytes_max ? move_short(to, from, size) : move_long<16>(to, from, size);
  return destination;
}

[[gnu::flatten]] void* memcpy(void* destination, const void* source, std::size_t size) noexcept {
  return memmove(destination, source, size);
}

void* memset(void* destination, int value, std::size_t size) noexcept {
  auto* const to = static_cast<std::uint8_t*>(destination);
  const auto byte = static_cast<std::uint8_t>(value);
  size <= short_bytes_max ? fill_short(to, byte, size) : fill_long<16>(to, Block<16>::Vector{} + byte, size);
  return destination;
}

int memcmp(const void* left, const void* right, std::size_t size) noexcept {
  return compare(static_cast<const std::uint8_t*>(left), static_cast<const std::uint8_t*>(right), size);
}
}
