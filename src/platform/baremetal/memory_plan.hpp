// Shares out the machine's memory. There is no swap, so what would not fit is refused beforehand.
#pragma once
#include <cstddef>

#include "base/log.hpp"
#include "config/config.hpp"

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
void fit_to_memory(config::Limits& limits, bool has_disk, LogSink& log);

// Handshakes and messages each have a share, so that neither can crowd out the other, and a client can still connect to
// fetch the messages that fill the memory.
bool has_room_for_connection();
bool has_room_for_handshake();
bool has_room_for_messages(std::size_t bytes);

}  // namespace ternmq::metal
