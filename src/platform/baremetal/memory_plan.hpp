// Shares out the machine's memory. There is no swap, so what would not fit is refused beforehand.
#pragma once
#include <algorithm>
#include <cstddef>

#include "base/log.hpp"
#include "config/config.hpp"
#include "platform/baremetal/runtime/allocation.hpp"

namespace ternmq::metal {

struct MemoryPlan {
  std::size_t card_bytes;
  // For each shard.
  std::size_t inbox_bytes;
  std::size_t tcp_bytes;
  std::size_t pool_bytes;
};

MemoryPlan plan_memory(std::uint32_t shard_count);
// Lowers the limits that promise more than the machine has, and says so.
void fit_to_memory(config::Limits& limits, LogSink& log);

// As memory runs short, new connections go first, and then handshakes. Connected clients keep the rest.
inline bool has_room_for_connection() { return heap().free_bytes() > heap().total_bytes() / 4; }
inline bool has_room_for_handshake() { return heap().free_bytes() > heap().total_bytes() / 6; }

}  // namespace ternmq::metal
