#include "broker/protocol/memory_reaper.hpp"

#include <algorithm>

#include "broker/delivery/outbound.hpp"
#include "broker/limits/memory_budget.hpp"
#include "broker/protocol/disconnector.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/transport/transport.hpp"

namespace ternmq::broker {
namespace {

constexpr std::uint32_t connections_per_turn = 4096;
// A sweep flags the connections with pending work. One that makes no progress before the next such sweep is stuck.
constexpr auto marking_period = std::chrono::milliseconds{500};
constexpr auto urgent_period = std::chrono::milliseconds{20};
constexpr std::size_t candidate_bytes_min = 4 * kib;
constexpr std::size_t heavy_bytes_min = 256 * kib;

constexpr mqtt::Violation is_stalled{mqtt::Reason::quota_exceeded, "memory is short, and this connection is stalled"};
constexpr mqtt::Violation uses_most_memory{mqtt::Reason::quota_exceeded,
                                           "memory is short, and this connection is among those using the most"};

std::size_t buffer_bytes_of(const IoBuffers& io_buffers) {
  return io_buffers.output.capacity() + io_buffers.tls_output.capacity() + io_buffers.tls_input.capacity() +
         io_buffers.input.capacity() + io_buffers.deferred_input.capacity() +
         io_buffers.pending.size() * sizeof(PendingAcknowledgement) +
         (io_buffers.streamed ? io_buffers.streamed.size() : 0) +
         (io_buffers.web != nullptr ? io_buffers.web->received.capacity() + io_buffers.web->replies.capacity() : 0);
}

std::size_t alias_bytes_of(const TopicAliases& aliases) {
  std::size_t bytes = (aliases.received.size() + aliases.sent.size()) * 80;
  for (const auto& [alias, topic] : aliases.received) {
    bytes += topic.capacity();
  }
  for (const auto& [topic, alias] : aliases.sent) {
    bytes += topic.capacity();
  }
  return bytes;
}

}  // namespace

std::size_t MemoryReaper::bytes_held_by(const Connection& connection) const {
  std::size_t bytes = connection.is_sending ? std::size_t{1} << connection.output_size_bits : 0;
  bytes += connection.io_buffers != nullptr ? buffer_bytes_of(*connection.io_buffers) : 0;
  bytes += connection.aliases != nullptr ? alias_bytes_of(*connection.aliases) : 0;
  bytes += connection.connect_info != nullptr ? connection.connect_info->packet.size() : 0;
  // A persistent session keeps its memory when its connection closes, so it is not counted.
  return bytes +
         (connection.session != nullptr && connection.session->expiry_s == 0 ? bytes_held_by(*connection.session) : 0);
}

std::size_t MemoryReaper::bytes_held_by(const Session& session) const {
  std::size_t bytes =
      memory_budget_.filter_bytes(session) + (session.will != nullptr ? session.will->message.size() : 0);
  if (const Queues* const queues = session.queues.get()) {
    bytes += queues->backlog.bytes + queues->in_flight_bytes + queues->awaiting_pubrel.capacity() * 2;
    bytes += queues->scans != nullptr ? queues->scans->bytes() : 0;
  }
  return bytes;
}

void MemoryReaper::close_for_memory(Connection& connection, const mqtt::Violation& cause) {
  context_.counters.shed_connections += 1;
  if (connection.phase == Phase::connected) {
    disconnector_.close_with_reason(connection, cause);
  } else {
    disconnector_.close_silently(connection, cause.text);
  }
  connection.send_failed = connection.send_failed || connection.is_sending;  // It would never read the reason.
  transport_.mark_dirty(connection).drop_input();
}

bool MemoryReaper::is_urgent() const {
  return memory_budget_.room_below(MemoryBudget::Watermark::large) < memory_budget_.total_bytes() / 32;
}

void MemoryReaper::advance() {
  const RunTime now = context_.now.run;
  if (slot_ == 0) {
    if (memory_budget_.is_past(MemoryBudget::Watermark::tight)) {
      const Duration period =
          is_urgent() ? urgent_period + context_.connections.size() * Duration{500} : marking_period;
      sweep_at_ = std::min(
          sweep_at_, swept_at_ + (memory_budget_.is_past(MemoryBudget::Watermark::starved) ? period / 20 : period));
    }
    if (now < sweep_at_) {
      return;
    }
    is_marking_ = now >= marked_at_ + marking_period && !context_.stalls.is_in_grace_period(now);
    marked_at_ = is_marking_ ? now : marked_at_;
  }
  const std::uint32_t end = std::min(slot_ + connections_per_turn, context_.connections.capacity());
  for (; slot_ < end; ++slot_) {
    if (Connection* const connection = context_.connections.at(slot_)) {
      visit(*connection);
    }
  }
  if (slot_ == context_.connections.capacity()) {
    close_candidates();
    slot_ = 0;
    swept_at_ = now;
    // One more sweep runs after the shortage ends, to restart the deliveries that the shortage stopped.
    sweep_at_ = memory_budget_.is_past(MemoryBudget::Watermark::tight) ? now + marking_period : never;
  }
}

void MemoryReaper::visit(Connection& connection) {
  Session* const session = connection.session;
  const Queues* const queues = session != nullptr ? session->queues.get() : nullptr;
  bool is_stuck = false;
  if (is_marking_) {
    const bool waits_for_input =
        connection.io_buffers != nullptr && connection.io_buffers->received_bytes() != 0 && !is_blocked(connection);
    const bool waits_for_acknowledgement = queues != nullptr && !queues->in_flight.empty();
    is_stuck = (connection.is_stuck_sending && connection.is_sending) ||
               (connection.is_stuck_receiving && waits_for_input) ||
               (connection.is_stuck_acknowledging && waits_for_acknowledgement);
    connection.is_stuck_sending = connection.is_sending;
    connection.is_stuck_receiving = waits_for_input;
    connection.is_stuck_acknowledging = waits_for_acknowledgement;
  }
  if (const std::size_t bytes = bytes_held_by(connection); bytes >= candidate_bytes_min) {
    candidates_.push_back({bytes, connection.id, is_stuck});
  }
  if (queues != nullptr && queues->has_waiting()) {
    outbound_.pump(*session);
  }
}

void MemoryReaper::close_candidates() {
  std::vector<Candidate> candidates = std::exchange(candidates_, {});
  std::ranges::sort(candidates, std::greater{}, &Candidate::bytes);
  const std::size_t tolerated = memory_budget_.share_bytes() / 32;
  std::size_t stuck_bytes = 0;
  for (const Candidate& candidate : candidates) {
    stuck_bytes += candidate.is_stuck ? candidate.bytes : 0;
  }
  const std::size_t heavy_bytes =
      memory_budget_.is_past(MemoryBudget::Watermark::starved) ? candidate_bytes_min : heavy_bytes_min;
  const bool is_tight = memory_budget_.is_past(MemoryBudget::Watermark::tight);
  const bool was_urgent = is_urgent();
  std::size_t freed = 0;
  for (const bool takes_stuck : {true, false}) {
    for (const Candidate& candidate : candidates) {
      Connection* const connection = context_.connections.find(candidate.connection);
      const bool goes = takes_stuck ? is_tight && candidate.is_stuck && stuck_bytes - freed > tolerated
                                    : was_urgent && candidate.bytes >= heavy_bytes && freed < 2 * tolerated;
      if (goes && connection != nullptr && connection->phase != Phase::closing) {
        freed += candidate.bytes;
        close_for_memory(*connection, takes_stuck ? is_stalled : uses_most_memory);
      }
    }
  }
}

}  // namespace ternmq::broker
