// The sizes of a pool's blocks: 64, 96, 128, 192, 256 and so on.
// tests/proofs reads this file too, so it keeps to the C++ that CBMC knows.
#pragma once
#include <cstddef>

namespace ternmq {
namespace block_sizes {

constexpr std::size_t smallest = 64;
constexpr std::size_t largest = 1U << 20;
constexpr std::size_t classes = 29;

// The size must not be above the largest.
constexpr std::size_t class_of(std::size_t size) {
  if (size <= smallest) {
    return 0;
  }
  const std::size_t width = 64 - __builtin_clzll(size - 1);
  return 2 * (width - 7) + (((size - 1) >> (width - 2)) & 1) + 1;
}

constexpr std::size_t size_of(std::size_t index) { return (smallest / 2 * (2 + index % 2)) << (index / 2); }

}  // namespace block_sizes
}  // namespace ternmq
