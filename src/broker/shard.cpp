#include "broker/shard.hpp"

#include <algorithm>

#include "broker/core.hpp"

namespace ternmq::broker {
namespace {

// Enough for a SUBSCRIBE and its retained messages to finish in one turn, when no other shard is involved.
constexpr int rounds_per_turn = 6;

Connection& connection_of(Core& core, ConnectionId id) {
  Connection* const connection = core.connections.find(id);
  TERNMQ_ASSERT(connection != nullptr);  // No event follows a close.
  return *connection;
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
    : core_(std::make_unique<Core>(shared, index, machine, crypto, log)) {}

Shard::~Shard() = default;

void Shard::begin_turn(Now now) {
  core_->channel.end_sleep();
  core_->now = now;
  core_->started_at = std::min(core_->started_at, now.run);
  if (const Duration lost = core_->stalls.begin_turn(now.run); lost != Duration{}) [[unlikely]] {
    core_->counters.stalls += 1;
    core_->log.print(LogLevel::info, "shard {} did not run for {} ms; no client is blamed for that", core_->self,
                     lost / std::chrono::milliseconds{1});
  }
  core_->journal.begin_turn();
  core_->transport.fit_outputs();
}

RunTime Shard::end_turn() {
  Core& core = *core_;
  if (core.journal.is_on()) {
    core.recovery.start();
    hear_store();
  }
  core.counters.turns += core.recovery.is_done() ? 1 : 0;
  core.admission.advance();
  core.admin_tasks.advance();
  RunTime admin_due = never;
  for (int round = 0; round == 0 || (round < rounds_per_turn && has_own_work()); ++round) {
    read_channel();
    fire_timers();
    core.bridges.advance();
    admin_due = core.self == 0 ? core.admin_executor.advance() : never;
    core.holds.advance();
    core.staging.advance();
    core.inbound.run_resumed();
    core.barriers.send_requests();
    core.channel.flush();
  }
  if (!has_opened_ && core.connect_handler.is_open()) [[unlikely]] {
    has_opened_ = true;
    core.shared.supervisor.on_shard_open();
  }
  core.memory_budget.advance();
  core.shutdown.advance();
  core.transport.flush();
  core.sessions.free_empty_queues();
  core.journal.end_turn();
  const RunTime due = std::max(std::min(next_deadline(), admin_due), core.now.run);
  core.stalls.expect_turn_by(due);
  return due;
}

RunTime Shard::next_deadline() {
  Core& core = *core_;
  if (has_own_work() || core.transport.has_work() || core.admin_tasks.has_work() || core.journal.is_turn_full()) {
    return core.now.run;
  }
  return std::min({core.connection_timers.next_deadline(), core.session_timers.next_deadline(),
                   core.backpressure_timers.next_deadline(), core.retained_timers.next_deadline(),
                   core.drops.next_deadline(), core.shutdown.next_deadline(), core.spill_reader.next_deadline(),
                   core.bridges.next_deadline(), core.admission.next_deadline(), core.memory_budget.next_deadline(),
                   core.rate_limiter.next_deadline(), core.holds.next_deadline()});
}

bool Shard::has_own_work() {
  return core_->inbound.has_work() || core_->staging.has_work() || core_->barriers.has_requests_to_send() ||
         core_->channel.has_input_from(core_->self);
}

bool Shard::may_sleep() { return core_->channel.begin_sleep(); }

void Shard::hear_store() {
  Core& core = *core_;
  if (core.journal.catch_up()) {
    core.inbound.release_acknowledgements();
    core.transport.on_durable();
  }
  while (const std::unique_ptr<StoreReply> reply = core.shared.store->take_reply(core.self)) {
    core.spill_reader.on_reply(*reply);
    core.telemetry.on_reply(*reply);
    core.admin_executor.on_store_reply(*reply);
  }
  core.spill_reader.ask_again_if_due();
}

void Shard::read_channel() {
  Core& core = *core_;
  const auto on_shard_message = [&](ShardIndex from, ShardMessage& item) {
    std::visit(
        [&](auto& content) {
          hand_to_reader(from, content, core.fanout, core.router, core.barriers, core.retained, core.retained_replay,
                         core.groups, core.members, core.inbound, core.connect_handler, core.recovery, core.shutdown,
                         core.admin_gateway, core.admin_executor, core.admin_tasks, core.device_registry, core.holds,
                         core.queue_warnings, core.stored_wills);
        },
        item);
  };
  core.channel.receive(on_shard_message, [&](const Forwarded& forwarded, const MessageView& message) {
    core.fanout.on_message(forwarded, message);
  });
}

void Shard::fire_timers() {
  Core& core = *core_;
  const RunTime now = core.now.run;
  core.connection_timers.expire<Connection>(now, [&](Connection& it) { core.disconnector.on_timer(it); });
  core.session_timers.expire<Session>(now, [&](Session& it) { core.sessions.on_timer(it); });
  core.backpressure_timers.expire<BackpressureState>(now,
                                                     [&](BackpressureState& it) { core.backpressure.on_timer(it); });
  core.retained_timers.expire<RetainedStore::Entry>(now, [&](RetainedStore::Entry& it) { core.retained.on_timer(it); });
  core.rate_limiter.advance();
  if (core.drops.next_deadline() <= now) {
    core.drops.end_period();
  }
}

bool Shard::admits(ListenerIndex listener, const Endpoint& remote) { return core_->admission.admits(listener, remote); }

bool Shard::is_crowded(ListenerIndex listener) const { return core_->admission.is_crowded(listener); }

bool Shard::has_had_its_share(ListenerIndex listener, const Endpoint& remote) {
  return core_->admission.has_had_its_share(listener, remote);
}

std::optional<ConnectionId> Shard::on_accepted(ListenerIndex listener, const Endpoint& remote, Socket socket) {
  return core_->transport.accept(listener, remote, socket);
}

std::optional<ConnectionId> Shard::on_dialed(DialId id, const Endpoint& remote, Socket socket) {
  return core_->bridges.on_dialed(id, remote, socket);
}

void Shard::on_dial_failed(DialId id, std::string_view why) { core_->bridges.on_dial_failed(id, why); }

void Shard::on_received(ConnectionId connection, Bytes bytes) {
  core_->transport.on_received(connection_of(*core_, connection), bytes);
}

void Shard::on_receiving_ended(ConnectionId connection) {
  core_->transport.on_receiving_ended(connection_of(*core_, connection));
}

void Shard::on_sent(ConnectionId connection, bool succeeded) {
  core_->transport.on_sent(connection_of(*core_, connection), succeeded);
}

void Shard::on_detached(ConnectionId connection, DetachedSocket socket) {
  core_->connect_handler.on_detached(connection_of(*core_, connection), socket);
}

void Shard::stop() { core_->shutdown.begin(); }
bool Shard::has_stopped() const { return core_->shutdown.is_complete(); }

DropCounts Shard::drops() const {
  DropCounts counts{};
  std::ranges::transform(core_->counters.drops, counts.begin(), &Counter::read);
  return counts;
}

std::size_t Shard::filter_node_count() const { return core_->router.node_count(); }

}  // namespace ternmq::broker
