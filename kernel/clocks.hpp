// Converts counter ticks and calendar dates to time.
#pragma once
#include <chrono>
#include <cstdint>

#include "unikernel/sys/abi.hpp"

namespace ternmq::kernel {

inline constexpr std::uint64_t second_ns = 1'000'000'000;

// The scale of a counter that advances by `ticks` in `nanoseconds`, which may be up to four seconds.
constexpr abi::ClockScale clock_scale(std::uint64_t base_ticks, std::uint64_t ticks, std::uint64_t nanoseconds) {
  std::int8_t shift = 0;
  while ((nanoseconds << (32 - shift)) / ticks > UINT32_MAX) {
    ++shift;
  }
  return {.base_ticks = base_ticks,
          .multiplier = static_cast<std::uint32_t>((nanoseconds << (32 - shift)) / ticks),
          .shift = shift};
}

constexpr std::uint64_t seconds_since_epoch(unsigned year, unsigned month, unsigned day, unsigned hour, unsigned minute,
                                            unsigned second) {
  const std::chrono::sys_days date =
      std::chrono::year(static_cast<int>(year)) / std::chrono::month(month) / std::chrono::day(day);
  return ((static_cast<std::uint64_t>(date.time_since_epoch().count()) * 24 + hour) * 60 + minute) * 60 + second;
}

}  // namespace ternmq::kernel
