#include "broker/limits/memory_budget.hpp"

#include <algorithm>

#include "broker/core.hpp"

namespace ternmq::broker {
namespace {

constexpr std::uint32_t connections_per_turn = 4096;
// A connection is stuck if it has made no progress from one marking to the next.
constexpr auto marking_period = std::chrono::milliseconds{500};
constexpr auto urgent_period = std::chrono::milliseconds{20};
constexpr std::size_t suspect_bytes_min = 4 * kib;
constexpr std::size_t hoard_bytes_min = 256 * kib;
constexpr std::size_t usual_filter_bytes = 512;
constexpr std::size_t filter_level_bytes = sizeof(FilterNode) + 32;

constexpr mqtt::Violation stuck_hoarder{mqtt::Reason::quota_exceeded,
                                        "memory is short, and it holds some without making progress"};
constexpr mqtt::Violation uses_most_memory{mqtt::Reason::quota_exceeded, "memory is short, and it holds the most"};

std::size_t buffer_bytes_of(const IoBuffers& traffic) {
  return traffic.output.capacity() + traffic.sealed.capacity() + traffic.wire.capacity() + traffic.input.capacity() +
         traffic.stash.capacity() + traffic.pending.size() * sizeof(PendingAcknowledgement) +
         (traffic.streamed ? traffic.streamed.size() : 0) +
         (traffic.web != nullptr ? traffic.web->received.capacity() + traffic.web->replies.capacity() : 0);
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

std::size_t MemoryBudget::total_bytes() const { return core_.limits.memory_within(core_.machine.memory().total_bytes); }

std::size_t MemoryBudget::share_bytes() const { return total_bytes() / core_.shared.shard_count; }

std::size_t MemoryBudget::room_below(Mark mark) const {
  const Machine::Memory memory = core_.machine.memory();
  const std::size_t limit = core_.limits.memory_within(memory.total_bytes) / 16 * std::to_underlying(mark);
  return limit - std::min(limit, memory.used_bytes);
}

bool MemoryBudget::allows(std::size_t bytes) const {
  return bytes < room_below(Mark::large) || bytes < room_below(Mark::small) / 16;
}

bool MemoryBudget::allows_input(const Connection& connection, std::size_t fresh_bytes) const {
  const std::size_t held = connection.traffic != nullptr ? connection.traffic->received_bytes() : 0;
  if (is_past(Mark::starved)) [[unlikely]] {
    return is_past(Mark::critical) ? held + fresh_bytes <= 256 : held <= 2 * kib;
  }
  // Its buffer may double. One that is blocked is paused soon.
  return held <= 64 * kib || Inbound::is_blocked(connection) || allows(2 * (held + fresh_bytes));
}

// An output is in memory up to four times: in a buffer that has doubled, sealed, and on its way.
std::size_t MemoryBudget::output_bytes_for(std::size_t connections) const {
  if (is_past(Mark::starved)) {
    return 0;
  }
  return std::max(room_below(Mark::large) / core_.shared.shard_count / 8 / connections, 4 * kib);
}

// Every shard has the filter's nodes.
std::size_t MemoryBudget::excess_of(std::string_view filter) const {
  const std::size_t bytes = mqtt::count_levels(filter) * filter_level_bytes + filter.size();
  return bytes > 4 * usual_filter_bytes ? bytes * core_.shared.shard_count : 0;
}

std::size_t MemoryBudget::filter_bytes(const Session& session) const {
  const auto excess = filter_excess_.find(session.id.slot);
  return session.subscription_count() * usual_filter_bytes * core_.shared.shard_count +
         (excess != filter_excess_.end() ? excess->second : 0);
}

bool MemoryBudget::allows_filter(const Session& session, std::string_view filter) const {
  return allows(filter_bytes(session) + excess_of(filter));
}

void MemoryBudget::note_filter(const Session& session, std::string_view filter, bool is_added) {
  if (const std::size_t bytes = excess_of(filter); bytes != 0) {
    std::size_t& excess = filter_excess_[session.id.slot];
    excess = is_added ? excess + bytes : excess - std::min(excess, bytes);  // Restored filters were not counted.
  }
}

std::size_t MemoryBudget::weigh(const Connection& connection) const {
  std::size_t bytes = connection.is_sending ? std::size_t{1} << connection.output_size_bits : 0;
  bytes += connection.traffic != nullptr ? buffer_bytes_of(*connection.traffic) : 0;
  bytes += connection.aliases != nullptr ? alias_bytes_of(*connection.aliases) : 0;
  bytes += connection.arrival != nullptr ? connection.arrival->packet.size() : 0;
  // What a persistent session was promised stays, whatever becomes of its connection.
  return bytes + (connection.session != nullptr && connection.session->expiry_s == 0 ? weigh(*connection.session) : 0);
}

std::size_t MemoryBudget::weigh(const Session& session) const {
  std::size_t bytes = filter_bytes(session) + (session.will != nullptr ? session.will->message.size() : 0);
  if (const Queues* const queues = session.queues.get()) {
    bytes += queues->backlog.bytes + queues->in_flight_bytes + queues->awaiting_pubrel.capacity() * 2;
    bytes += queues->scans != nullptr ? queues->scans->bytes() : 0;
  }
  return bytes;
}

void MemoryBudget::shed(Connection& connection, const mqtt::Violation& cause) {
  core_.counters.shed_connections += 1;
  if (connection.phase == Phase::connected) {
    core_.disconnector.reject(connection, cause);
  } else {
    core_.disconnector.drop(connection, cause.text);
  }
  connection.send_failed = connection.send_failed || connection.is_sending;  // It would never read the reason.
  core_.transport.touch(connection).drop_input();
}

void MemoryBudget::advance() {
  const RunTime now = core_.now.run;
  if (slot_ == 0) {
    if (is_past(Mark::tight)) {
      const bool is_urgent = room_below(Mark::large) < total_bytes() / 32;
      const Duration period = is_urgent ? urgent_period + core_.connections.size() * Duration{500} : marking_period;
      sweep_at_ = std::min(sweep_at_, swept_at_ + (is_past(Mark::starved) ? period / 20 : period));
    }
    if (now < sweep_at_) {
      return;
    }
    is_marking_ = now >= marked_at_ + marking_period && !core_.stalls.is_excusing(now);
    marked_at_ = is_marking_ ? now : marked_at_;
  }
  const std::uint32_t end = std::min(slot_ + connections_per_turn, core_.connections.capacity());
  for (; slot_ < end; ++slot_) {
    if (Connection* const connection = core_.connections.at(slot_)) {
      visit(*connection);
    }
  }
  if (slot_ == core_.connections.capacity()) {
    judge();
    slot_ = 0;
    swept_at_ = now;
    // One more after the shortage has ended wakes the outputs that it has stopped.
    sweep_at_ = is_past(Mark::tight) ? now + marking_period : never;
  }
}

void MemoryBudget::visit(Connection& connection) {
  Session* const session = connection.session;
  const Queues* const queues = session != nullptr ? session->queues.get() : nullptr;
  bool is_stuck = false;
  if (is_marking_) {
    const bool waits_for_input =
        connection.traffic != nullptr && connection.traffic->received_bytes() != 0 && !Inbound::is_blocked(connection);
    const bool waits_for_acknowledgement = queues != nullptr && !queues->in_flight.empty();
    is_stuck = (connection.is_stuck_sending && connection.is_sending) ||
               (connection.is_stuck_receiving && waits_for_input) ||
               (connection.is_stuck_acknowledging && waits_for_acknowledgement);
    connection.is_stuck_sending = connection.is_sending;
    connection.is_stuck_receiving = waits_for_input;
    connection.is_stuck_acknowledging = waits_for_acknowledgement;
  }
  if (const std::size_t bytes = weigh(connection); bytes >= suspect_bytes_min) {
    suspects_.push_back({bytes, connection.id, is_stuck});
  }
  if (queues != nullptr && queues->has_waiting()) {
    core_.outbound.pump(*session);
  }
}

void MemoryBudget::judge() {
  std::vector<Suspect> suspects = std::exchange(suspects_, {});
  std::ranges::sort(suspects, std::greater{}, &Suspect::bytes);
  const std::size_t tolerated = share_bytes() / 32;
  std::size_t stuck_bytes = 0;
  for (const Suspect& suspect : suspects) {
    stuck_bytes += suspect.is_stuck ? suspect.bytes : 0;
  }
  const std::size_t hoard_bytes = is_past(Mark::starved) ? suspect_bytes_min : hoard_bytes_min;
  const bool is_tight = is_past(Mark::tight);
  const bool is_urgent = room_below(Mark::large) < total_bytes() / 32;
  std::size_t freed = 0;
  for (const bool takes_stuck : {true, false}) {
    for (const Suspect& suspect : suspects) {
      Connection* const connection = core_.connections.find(suspect.connection);
      const bool goes = takes_stuck ? is_tight && suspect.is_stuck && stuck_bytes - freed > tolerated
                                    : is_urgent && suspect.bytes >= hoard_bytes && freed < 2 * tolerated;
      if (goes && connection != nullptr && connection->phase != Phase::closing) {
        freed += suspect.bytes;
        shed(*connection, takes_stuck ? stuck_hoarder : uses_most_memory);
      }
    }
  }
}

}  // namespace ternmq::broker
