#include "base/assert.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/bug_reporter.hpp"

namespace ternmq {

void assertion_failed(const char* condition, const char* file, int line) {
  std::array<char, 1024> text{};
  std::snprintf(text.data(), text.size(), "ternmq has a bug: %s:%d: %s does not hold", file, line, condition);
  if (bug_reporter != nullptr) {
    bug_reporter(text.data());
  } else {
    std::fprintf(stderr, "%s\n", text.data());
  }
  std::abort();
}

}  // namespace ternmq
