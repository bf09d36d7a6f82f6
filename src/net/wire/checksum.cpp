#include "net/wire/checksum.hpp"

#include <array>
#include <bit>

namespace ternmq::net {
namespace {

std::uint16_t fold(std::uint64_t total) {
  while (total > UINT16_MAX) {
    total = (total & UINT16_MAX) + (total >> 16);
  }
  return static_cast<std::uint16_t>(total);
}

// In the machine's byte order. The lanes do not depend on each other, so the compiler makes vectors of them.
std::uint16_t native_sum(Bytes bytes) {
  constexpr std::size_t lanes = 4;
  constexpr std::size_t word_bytes = sizeof(std::uint64_t);
  std::array<std::uint64_t, lanes> totals{};
  for (; bytes.size() >= lanes * word_bytes; bytes = bytes.subspan(lanes * word_bytes)) {
#pragma GCC unroll 4
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes.data() + lane * word_bytes, word_bytes);
      totals[lane] += (word & UINT32_MAX) + (word >> 32);
    }
  }
  std::uint64_t total = totals[0] + totals[1] + totals[2] + totals[3];
  for (; bytes.size() >= 4; bytes = bytes.subspan(4)) {
    std::uint32_t word = 0;
    std::memcpy(&word, bytes.data(), 4);
    total += word;
  }
  std::array<std::uint8_t, 4> rest{};
  copy_bytes(rest.data(), bytes);
  return fold(total + std::bit_cast<std::uint32_t>(rest));
}

}  // namespace

Checksum& Checksum::add(Bytes bytes) {
  const std::uint16_t part = native_sum(bytes);
  const bool swaps = (std::endian::native == std::endian::little) != is_odd_;
  total_ += swaps ? std::byteswap(part) : part;
  is_odd_ = is_odd_ != (bytes.size() % 2 == 1);
  return *this;
}

std::uint16_t Checksum::sum() const { return fold(total_); }

}  // namespace ternmq::net
