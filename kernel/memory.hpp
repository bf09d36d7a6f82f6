// Allocates physical memory. All of it is handed out at boot, and none is ever freed.
#pragma once
#include <cstdint>
#include <span>

#include "boot_info.hpp"

namespace ternmq::kernel::memory {

constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t unit = abi::page_bytes) {
  return value / unit * unit;
}
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit = abi::page_bytes) {
  return round_down(value + unit - 1, unit);
}

// The kernel identity-maps all RAM below this address, and uses no other.
inline constexpr std::uint64_t address_limit = std::uint64_t{512} << 30;

// RAM that the firmware still uses is added as not free, and released later. `reserve` must follow the `add` or
// `release` of its range.
void add(Range ram, bool is_free = true);
void release(Range ram);
void reserve(Range used);

[[nodiscard]] std::span<const Range> all_ram();
[[nodiscard]] bool overlaps_ram(Range range);
[[nodiscard]] std::uint64_t top();
[[nodiscard]] std::uint64_t free_bytes();

// Whole pages, from the lowest free range that is large enough. Running out is fatal.
std::uint64_t take(std::uint64_t bytes);
std::uint64_t take_cleared(std::uint64_t bytes);
std::uint64_t take_aligned(std::uint64_t bytes, std::uint64_t alignment);  // Cleared too.
// At least a page, and at most `bytes_max`.
Range take_some(std::uint64_t bytes_max);
// The longest run of whole `unit`s, cut to `bytes_max`. Empty if there is none.
Range take_longest(std::uint64_t unit, std::uint64_t bytes_max);

}  // namespace ternmq::kernel::memory
