// The two kinds of time. The core is told both and reads neither.
#pragma once
#include <chrono>

namespace ternmq {

using Duration = std::chrono::nanoseconds;

struct RunClock {};
struct WallClock {};

// Never steps, and is the same on every shard. All timers use it.
using RunTime = std::chrono::time_point<RunClock, Duration>;
// Since the Unix epoch. Only certificate checks use it.
using WallTime = std::chrono::time_point<WallClock, std::chrono::seconds>;

inline constexpr RunTime never = RunTime::max();

struct Now {
  RunTime run;
  WallTime wall;
};

}  // namespace ternmq
