#include "platform/baremetal/memory_plan.hpp"

#include <algorithm>

#include "platform/baremetal/runtime/allocation.hpp"

namespace ternmq::metal {

MemoryPlan plan_memory(std::uint32_t shard_count) {
  const std::size_t each = heap().total_bytes() / shard_count;
  return {.card_bytes = std::min(heap().total_bytes() / 16, shard_count * (4 * mib)),
          .inbox_bytes = std::clamp(each / 32, 256 * kib, 8 * mib),
          .tcp_bytes = each / 6,
          .pool_bytes = each / 48};
}

void fit_to_memory(config::Limits& limits, bool has_disk, LogSink& log) {
  const std::size_t total = heap().total_bytes();
  std::string lowered;
  const auto fit = [&]<typename Number>(std::string_view name, Number& limit, std::size_t most) {
    if (limit > most) {
      limit = static_cast<Number>(most);
      lowered += fmt::format(" {}={}", name, most);
    }
  };
  // A packet is in memory up to four times: in a buffer that has doubled, in that buffer's last block, and as a
  // message.
  // With a disk it is in the journal's batch too, and a durable session's queue needs no memory.
  fit("packet_bytes_max", limits.packet_bytes_max, total / (has_disk ? 32 : 16));
  fit("queued_bytes_max", limits.queued_bytes_max, has_disk ? SIZE_MAX : total / 8);
  fit("retained_bytes_max", limits.retained_bytes_max, total / 8);
  fit("retained_messages_max", limits.retained_messages_max, total / (2 * kib));
  fit("connections_max", limits.connections_max, total / (2 * kib));
  fit("sessions_max", limits.sessions_max, total / (2 * kib));
  fit("subscriptions_max", limits.subscriptions_max, total / kib);
  if (!lowered.empty()) {
    log.print(LogLevel::info, "limits lowered to fit {} MiB:{}", total / mib, lowered);
  }
}

bool has_room_for_connection() { return heap().free_bytes() > heap().total_bytes() / 10; }

bool has_room_for_handshake() {
  return heap().free_bytes() > heap().total_bytes() / 12 && library_bytes() < heap().total_bytes() / 4;
}

bool has_room_for_messages(std::size_t bytes) {
  const std::size_t free = heap().free_bytes();
  const std::size_t kept = bytes + heap().total_bytes() / 8 * 3;
  return free > kept || (free > bytes + heap().total_bytes() / 12 && free + library_bytes() > kept);
}

}  // namespace ternmq::metal
