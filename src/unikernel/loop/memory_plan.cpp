#include "unikernel/loop/memory_plan.hpp"

#include <algorithm>

#include "unikernel/runtime/allocation.hpp"

namespace ternmq::unikernel {

MemoryPlan plan_memory(std::uint32_t shard_count) {
  const std::size_t each = heap().total_bytes() / shard_count;
  return {.nic_bytes = std::min(heap().total_bytes() / 16, shard_count * (4 * mib)),
          .inbox_bytes = std::clamp(each / 32, 256 * kib, 8 * mib),
          .tcp_bytes = each / 6,
          .pool_bytes = each / 48};
}

bool has_room_for_handshake() {
  return heap().free_bytes() > heap().total_bytes() / 12 && library_bytes() < heap().total_bytes() / 4;
}

}  // namespace ternmq::unikernel
