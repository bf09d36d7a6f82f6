// Keeps one thread's small freed blocks of malloc for reuse. A TLS handshake makes thousands of them, and glibc's own
// cache holds only seven of each size.
#pragma once
#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace ternmq::host {

// The pointers are kept outside the blocks, so that a write after free cannot redirect an allocation.
class SpareBlocks {
 public:
  // Null if there is none.
  [[nodiscard]] void* take(std::size_t bytes) {
    const std::size_t at = std::max((std::min(bytes, classes * step) + header_bytes + step - 1) / step, smallest_class);
    return at < classes && counts_[at] != 0 ? blocks_[at][--counts_[at]] : nullptr;
  }

  // False if the caller must free it.
  [[nodiscard]] bool keep(void* block) {
    const std::size_t at = (malloc_usable_size(block) + header_bytes) / step;
    if (at < smallest_class || at >= classes || counts_[at] == blocks_per_class) {
      return false;
    }
    blocks_[at][counts_[at]++] = block;
    return true;
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (std::size_t at = 0; at < classes; ++at) {
      std::for_each_n(blocks_[at].begin(), counts_[at], visit);
    }
  }

 private:
  // These three match glibc's sizes. With another allocator, a block that is taken is still large enough.
  static constexpr std::size_t header_bytes = 8;
  static constexpr std::size_t step = 16;
  static constexpr std::size_t smallest_class = 2;
  static constexpr std::size_t classes = 32;
  static constexpr std::size_t blocks_per_class = 128;

  std::array<std::uint8_t, classes> counts_{};
  std::array<std::array<void*, blocks_per_class>, classes> blocks_{};
};

}  // namespace ternmq::host
