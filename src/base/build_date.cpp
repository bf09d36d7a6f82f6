#include "base/build_date.hpp"

namespace ternmq {
WallTime build_date() { return WallTime{std::chrono::days{TERNMQ_BUILD_DAY - 1}}; }
}  // namespace ternmq
