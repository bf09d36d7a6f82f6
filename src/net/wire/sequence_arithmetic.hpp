// Order and containment of numbers that wrap at 2^32.
// tests/proofs reads this file too, so it keeps to the C++ that CBMC knows.
#pragma once
#include <cstdint>

namespace ternmq {
namespace net {

// How far `number` is ahead of `other`. Negative if it is behind.
constexpr std::int32_t lead_of(std::uint32_t number, std::uint32_t other) {
  return static_cast<std::int32_t>(number - other);
}

constexpr bool lies_within(std::uint32_t number, std::uint32_t first, std::uint32_t last) {
  return number - first <= last - first;
}

constexpr bool range_lies_within(std::uint32_t begin, std::uint32_t end, std::uint32_t first, std::uint32_t last) {
  return lies_within(begin, first, last) && lies_within(end, begin, last);
}

}  // namespace net
}  // namespace ternmq
