// Where a failed assertion is reported, in a program whose standard error may block.
#pragma once

namespace ternmq {
// Null for standard error. It is set before any thread starts that could fail.
inline void (*bug_reporter)(const char* line) = nullptr;
}  // namespace ternmq
