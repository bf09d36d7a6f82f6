// The build date, as a lower bound for the current time.
#pragma once
#include "base/time.hpp"

namespace ternmq {
// The start of the day before the build, which no time zone puts into the future.
[[nodiscard]] WallTime build_date();
}  // namespace ternmq
