#include "broker/shard.hpp"

#include <algorithm>

#include "base/prefetch.hpp"
#include "broker/shard_parts.hpp"

namespace ternmq::broker {
namespace {

// Enough for a SUBSCRIBE and its retained messages to finish in one turn, when no other shard is involved.
constexpr int rounds_per_turn = 6;

Connection& connection_of(ShardParts& parts, ConnectionId id) {
  Connection* const connection = parts.context.connections.find(id);
  TERNMQ_ASSERT(connection != nullptr);  // No event follows a close.
  return *connection;
}

void release_waiters(ShardParts& parts, BarrierKind kind) {
  if (kind == BarrierKind::processed) {
    parts.ack_queue.release_ready();
  } else {
    parts.subscribe_handler.release_subacks();
    parts.stored_rules.on_synced();
  }
}

template <typename Reader, typename Kind>
concept Reads = requires(Reader& part, Kind& item) { part.on_shard_message(0, item); };

// Hands a shard message to the one part that reads its kind.
template <typename Kind, typename... Parts>
void hand_to_reader(ShardIndex from, Kind& item, Parts&... parts) {
  static_assert(((Reads<Parts, Kind> ? 1 : 0) + ...) == 1);
  const auto offer = [&]<typename Reader>(Reader& part) {
    if constexpr (Reads<Reader, Kind>) {
      part.on_shard_message(from, item);
    }
  };
  (offer(parts), ...);
}

}  // namespace

Shard::Shard(SharedState& shared, ShardIndex index, Machine& machine, Crypto& crypto, LogSink& log)
    : parts_(std::make_unique<ShardParts>(shared, index, machine, crypto, log)) {}

Shard::~Shard() = default;

void Shard::begin_turn(Now now) {
  parts_->channel.end_sleep();
  parts_->context.now = now;
  parts_->context.started_at = std::min(parts_->context.started_at, now.run);
  if (const Duration lost = parts_->context.stalls.begin_turn(now.run); lost != Duration{}) [[unlikely]] {
    parts_->context.counters.stalls += 1;
    parts_->context.log.print(LogLevel::info,
                              "shard {} did not run for {} ms; client timeouts are extended to allow for it",
                              parts_->context.self, lost / std::chrono::milliseconds{1});
  }
  parts_->journal.begin_turn();
  parts_->transport.fit_outputs();
}

RunTime Shard::end_turn() {
  ShardParts& parts = *parts_;
  if (parts.journal.is_on()) {
    parts.recovery.start();
    poll_store();
  }
  parts.context.counters.turns += parts.context.is_recovered ? 1 : 0;
  parts.admission.advance();
  parts.admin_tasks.advance();
  RunTime admin_due = never;
  for (int round = 0; round == 0 || (round < rounds_per_turn && has_own_work()); ++round) {
    read_channel();
    fire_timers();
    parts.bridges.advance();
    admin_due = parts.context.self == 0 ? parts.admin_executor.advance() : never;
    parts.holds.advance();
    parts.staging.advance();
    parts.congestion.release_cleared();
    parts.packet_reader.run_resumed();
    parts.barriers.send_requests();
    parts.channel.flush();
  }
  if (!has_opened_ && parts.context.is_open()) [[unlikely]] {
    has_opened_ = true;
    parts.context.shared.supervisor.on_shard_open();
  }
  parts.memory_reaper.advance();
  parts.shutdown.advance();
  parts.transport.flush();
  parts.session_table.free_empty_queues([&parts](Session& session) { parts.compact_queues.compact(session); });
  parts.journal.end_turn();
  const RunTime due = std::max(std::min(next_deadline(), admin_due), parts.context.now.run);
  parts.context.stalls.expect_turn_by(due);
  return due;
}

RunTime Shard::next_deadline() {
  ShardParts& parts = *parts_;
  if (has_own_work() || parts.transport.has_work() || parts.admin_tasks.has_work() || parts.journal.is_turn_full()) {
    return parts.context.now.run;
  }
  return std::min({parts.context.connection_timers.next_deadline(), parts.context.session_timers.next_deadline(),
                   parts.context.backpressure_timers.next_deadline(), parts.context.retained_timers.next_deadline(),
                   parts.drops.next_deadline(), parts.shutdown.next_deadline(), parts.spill_reader.next_deadline(),
                   parts.bridges.next_deadline(), parts.admission.next_deadline(), parts.memory_reaper.next_deadline(),
                   parts.rate_limiter.next_deadline(), parts.holds.next_deadline()});
}

bool Shard::has_own_work() {
  return parts_->flow_control.resumed_count() != 0 || parts_->congestion.has_work() || parts_->staging.has_work() ||
         parts_->barriers.has_requests_to_send() || parts_->channel.has_input_from(parts_->context.self);
}

bool Shard::may_sleep() { return parts_->channel.begin_sleep(); }

void Shard::poll_store() {
  ShardParts& parts = *parts_;
  if (parts.journal.refresh_durable()) {
    parts.ack_queue.release_ready();
    parts.transport.on_durable();
  }
  while (const std::unique_ptr<StoreReply> reply = parts.context.shared.store->take_reply(parts.context.self)) {
    parts.spill_reader.on_reply(*reply);
    parts.telemetry_queries.on_reply(*reply);
    parts.admin_executor.on_store_reply(*reply);
  }
  parts.spill_reader.retry_if_due();
}

void Shard::read_channel() {
  ShardParts& parts = *parts_;
  const auto on_shard_message = [&](ShardIndex from, ShardMessage& item) {
    std::visit(
        [&](auto& content) {
          hand_to_reader(from, content, parts.fanout, parts.router, parts.barriers, parts.retained,
                         parts.retained_replay, parts.groups, parts.members, parts.publish_handler, parts.congestion,
                         parts.connect_handler, parts.recovery, parts.shutdown, parts.admin_gateway,
                         parts.admin_executor, parts.admin_tasks, parts.device_registry, parts.holds,
                         parts.queue_warnings, parts.stored_wills, parts.sessions, parts.control_topics);
        },
        item);
    if (const auto* const reply = std::get_if<msg::BarrierReply>(&item)) {
      release_waiters(parts, reply->kind);
    }
  };
  parts.channel.receive(on_shard_message, [&](const Forwarded& forwarded, const MessageView& message) {
    parts.fanout.on_message(forwarded, message);
  });
}

void Shard::fire_timers() {
  ShardParts& parts = *parts_;
  const RunTime now = parts.context.now.run;
  parts.context.connection_timers.expire<Connection>(now, [&](Connection& it) { parts.disconnector.on_timer(it); });
  parts.context.session_timers.expire<Session>(now, [&](Session& it) { parts.sessions.on_timer(it); });
  parts.context.backpressure_timers.expire<BackpressureState>(
      now, [&](BackpressureState& it) { parts.backpressure.on_timer(it); });
  parts.context.retained_timers.expire<RetainedStore::Entry>(
      now, [&](RetainedStore::Entry& it) { parts.retained.on_timer(it); });
  parts.rate_limiter.advance();
  if (parts.drops.next_deadline() <= now) {
    parts.drops.end_period();
  }
}

bool Shard::admits(ListenerIndex listener, const Endpoint& remote) {
  return parts_->admission.admits(listener, remote);
}

bool Shard::is_crowded(ListenerIndex listener) const { return parts_->admission.is_crowded(listener); }

bool Shard::is_source_over_share(ListenerIndex listener, const Endpoint& remote) {
  return parts_->admission.is_source_over_share(listener, remote);
}

std::optional<ConnectionId> Shard::on_accepted(ListenerIndex listener, const Endpoint& remote, Socket socket) {
  return parts_->transport.accept(listener, remote, socket);
}

std::optional<ConnectionId> Shard::on_dialed(DialId id, const Endpoint& remote, Socket socket) {
  return parts_->bridges.on_dialed(id, remote, socket);
}

void Shard::on_dial_failed(DialId id, std::string_view why) { parts_->bridges.on_dial_failed(id, why); }

// One pass for each link of the chain, so that no load waits for one that was just begun.
void Shard::expect_input(std::span<const ConnectionId> connections) {
  Slab<Connection>& all = parts_->context.connections;
  for (const ConnectionId id : connections) {
    prefetch(all.at(id.slot));
  }
  for (int depth = 0; depth < 3; ++depth) {
    for (const ConnectionId id : connections) {
      const Connection* const connection = all.at(id.slot);
      const Session* const session = connection != nullptr ? connection->session : nullptr;
      if (session == nullptr) {
        continue;
      }
      if (depth == 0) {
        prefetch(session);
        prefetch(connection->tls.get());
      } else if (depth == 1) {
        prefetch(session->queues.get());
      } else if (session->queues != nullptr && !session->queues->in_flight.empty()) {
        prefetch(&session->queues->in_flight.front());
      }
    }
  }
}

void Shard::on_received(ConnectionId connection, Bytes bytes) {
  parts_->transport.on_received(connection_of(*parts_, connection), bytes);
}

void Shard::on_receiving_ended(ConnectionId connection) {
  parts_->transport.on_receiving_ended(connection_of(*parts_, connection));
}

void Shard::on_sent(ConnectionId connection, bool succeeded) {
  parts_->transport.on_sent(connection_of(*parts_, connection), succeeded);
}

void Shard::on_detached(ConnectionId connection, DetachedSocket socket) {
  parts_->connect_handler.on_detached(connection_of(*parts_, connection), socket);
}

void Shard::stop() { parts_->shutdown.begin(); }
bool Shard::has_stopped() const { return parts_->shutdown.is_complete(); }

DropCounts Shard::drops() const {
  DropCounts counts{};
  std::ranges::transform(parts_->context.counters.drops, counts.begin(), &Counter::read);
  return counts;
}

std::size_t Shard::filter_node_count() const { return parts_->router.node_count(); }

}  // namespace ternmq::broker
