// The two kinds of time. The platform passes both in, and the core reads no clock.
#pragma once
#include <chrono>
#include <cstdint>

namespace ternmq {

using Duration = std::chrono::nanoseconds;

struct RunClock {};
struct WallClock {};

// Never steps, and is the same on every shard. All timers use it.
using RunTime = std::chrono::time_point<RunClock, Duration>;
// Since the Unix epoch. Certificate checks and storage use it.
using WallTime = std::chrono::time_point<WallClock, std::chrono::seconds>;

inline constexpr RunTime never = RunTime::max();

// Wall time as it is kept on disk: microseconds since the Unix epoch.
using StoredTime = std::uint64_t;

struct Now {
  RunTime run;
  WallTime wall;
  std::uint32_t wall_us = 0;  // Within the second.

  [[nodiscard]] StoredTime stored() const {
    return static_cast<StoredTime>(wall.time_since_epoch().count()) * 1'000'000 + wall_us;
  }
};

}  // namespace ternmq
