// Checks for our own bugs. They stay on in release builds.
#pragma once

namespace ternmq {
[[noreturn]] void assertion_failed(const char* condition, const char* file, int line);
}  // namespace ternmq

#define TERNMQ_ASSERT(condition) \
  (static_cast<bool>(condition) ? void() : ::ternmq::assertion_failed(#condition, __FILE__, __LINE__))
