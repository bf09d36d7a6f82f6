#include "base/buffer.hpp"

#include <algorithm>
#include <limits>

#include "base/assert.hpp"

namespace ternmq {
namespace {
constexpr std::size_t first_block_bytes = 256;
}

void Buffer::shrink() {
  if (empty()) {
    clear();
  } else if (capacity_ > first_block_bytes && size() < capacity_ / 8) {
    move_to_block(size());
  }
}

void Buffer::grow(std::size_t more) { move_to_block(std::max({first_block_bytes, size() + more, 2 * size()})); }

void Buffer::move_to_block(std::size_t wanted) {
  const std::size_t capacity = BlockPool::block_size(wanted);
  TERNMQ_ASSERT(capacity <= std::numeric_limits<std::uint32_t>::max());
  auto* const block = static_cast<std::uint8_t*>(BlockPool::take(pool_, capacity));
  const auto kept = static_cast<std::uint32_t>(size());
  copy_bytes(block, bytes());
  clear();
  data_ = block;
  end_ = kept;
  capacity_ = static_cast<std::uint32_t>(capacity);
}

}  // namespace ternmq
