#include "base/assert.hpp"

#include <cstdio>
#include <cstdlib>

namespace ternmq {

void assertion_failed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "ternmq has a bug: %s:%d: %s does not hold\n", file, line, condition);
  std::abort();
}

}  // namespace ternmq
