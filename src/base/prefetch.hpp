// Asks the CPU to load an object that will be needed shortly.
#pragma once
#include "base/containers/spsc_ring.hpp"

namespace ternmq {

// Always inlined: GCC takes a function that only prefetches for one that does nothing, and drops its calls.
template <typename T>
[[gnu::always_inline]] inline void prefetch(const T* object) {
  if (object != nullptr) {
    const auto* const bytes = reinterpret_cast<const char*>(object);
    for (std::size_t offset = 0; offset < sizeof(T); offset += cache_line_bytes) {
      __builtin_prefetch(bytes + offset);
    }
    __builtin_prefetch(bytes + sizeof(T) - 1);
  }
}

}  // namespace ternmq
