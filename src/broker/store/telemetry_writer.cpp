#include "broker/store/telemetry_writer.hpp"

#include <algorithm>

#include "broker/limits/drop_reporter.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::broker {

bool TelemetryWriter::logs(std::string_view topic) const {
  // There is no telemetry log with a mosquitto.conf.
  return journal_.is_on() && context_.config.dialect == config::Dialect::ternmq &&
         std::ranges::any_of(context_.config.telemetry.filters,
                             [&](std::string_view filter) { return mqtt::covers(filter, topic); });
}

void TelemetryWriter::add(const MessageView& message) {
  if (!journal_.accepts_writes()) [[unlikely]] {
    drops_.record(DropReason::not_stored, {}, message.topic);
    return;
  }
  const Bytes payload = message.payload;
  journal_.write(record::TelemetryRecord{.at = context_.now.stored(),
                                         .qos = message.meta.qos,
                                         .retain = message.meta.retain,
                                         .payload_size = static_cast<std::uint32_t>(payload.size()),
                                         .topic = message.topic,
                                         .payload = record::piece_at(payload, 0)});
  for (std::uint32_t offset = record::piece_bytes_max; offset < payload.size(); offset += record::piece_bytes_max) {
    journal_.write(
        record::TelemetryPiece{context_.now.stored(), message.topic, offset, record::piece_at(payload, offset)});
  }
}

}  // namespace ternmq::broker
