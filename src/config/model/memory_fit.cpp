#include "config/model/memory_fit.hpp"

namespace ternmq::config {

void fit_to_memory(Limits& limits, std::size_t machine_bytes, bool has_disk, LogSink& log) {
  const std::size_t total = limits.memory_within(machine_bytes);
  std::string lowered;
  const auto fit = [&]<typename Number>(std::string_view name, Number& limit, std::size_t most) {
    if (limit > most) {
      limit = static_cast<Number>(most);
      lowered += fmt::format(" {}={}", name, most);
    }
  };
  // A packet is in memory up to four times: in a buffer that has doubled, in that buffer's last block, and as a
  // message. With a disk it is in the journal's batch too, and a durable session's queue needs no memory.
  fit("packet_bytes_max", limits.packet_bytes_max, total / (has_disk ? 32 : 16));
  if (!has_disk && limits.queued_bytes_max != Limits::no_byte_quota) {  // Never add a quota: it would drop messages.
    fit("queued_bytes_max", limits.queued_bytes_max, total / 8);
  }
  fit("retained_bytes_max", limits.retained_bytes_max, total / 8);
  fit("retained_messages_max", limits.retained_messages_max, total / (2 * kib));
  fit("connections_max", limits.connections_max, total / (2 * kib));
  fit("sessions_max", limits.sessions_max, total / (2 * kib));
  fit("subscriptions_max", limits.subscriptions_max, total / kib);
  if (!lowered.empty()) {
    log.print(LogLevel::info, "limits lowered to fit {} MiB:{}", total / mib, lowered);
  }
}

}  // namespace ternmq::config
