// The table of connections, their timers, and the calls and events between them and the handler.
#include "net/tcp/tcp.hpp"

namespace ternmq::net {
namespace {

using std::chrono::seconds;

constexpr Duration time_wait_length = seconds{60};
constexpr Duration orphan_life = seconds{30};
constexpr Duration gap_life = seconds{30};
constexpr Duration silence_max = std::chrono::minutes{5};
constexpr Duration stall_max_when_short = seconds{5};
constexpr Duration sweep_period = std::chrono::minutes{10};
constexpr std::uint32_t sweep_steps = 32;
constexpr std::uint16_t probed_at_silent_hours = 3;  // Counts hour boundaries, so it is at least two full hours.

struct DetachedConnection final : MovingConnection {
  [[nodiscard]] Flow flow() const override { return state.flow; }

  ConnectionState state;
  Ip local;
};

void rebind(ConnectionState& state, BlockPool* pool, Counters* counters) {
  if (state.transfer != nullptr) {
    state.transfer->pool = pool;
    state.transfer->sender.rebind(pool, state.out, counters);
    state.transfer->reassembly.rebind(pool);
  }
}

bool has_ended(const Connection& connection) {
  return (connection.fin_was_received || connection.stage == Stage::closed) && connection.unread_bytes() == 0;
}

}  // namespace

void Tcp::advance() {
  timers_.expire<Transfer>(context_.now,
                           [&](Transfer& transfer) { on_timer(*connections_.find(transfer.connection)); });
  while (!time_waits_.empty() && time_waits_.front().ends_at <= context_.now) {
    end_oldest_time_wait();
  }
  // Events that these cause wait for the next turn, so that no connection can prolong this turn.
  for (std::size_t left = awaiting_events_.size(); left > 0; --left) {
    if (Connection* const connection = connections_.find(awaiting_events_.pop_front())) {
      connection->awaits_events = false;
      give_events(*connection);
    }
  }
  while (!gone_flows_.empty()) {
    const Flow flow = gone_flows_.pop_front();
    if (Connection* const successor = find(flow)) {
      successor->is_adopted = true;
    } else {
      context_.handler.on_adopted_flow_gone(flow);
    }
  }
  if (sweep_at_ <= context_.now) {
    sweep_silent();
  }
}

// TCP's keep-alive, for clients that have MQTT's turned off. An idle connection has no timer, so a sweep visits it.
void Tcp::sweep_silent() {
  sweep_at_ = context_.now + sweep_period / sweep_steps;
  for (std::uint32_t slot = sweeps_++ % sweep_steps; slot < connections_.capacity(); slot += sweep_steps) {
    Connection* const connection = connections_.at(slot);
    if (connection == nullptr || connection->stage != Stage::open) {
      continue;
    }
    const auto silent_hours = static_cast<std::uint16_t>(wrapping_hour(context_.now) - connection->in.heard_at_hour);
    if (silent_hours > probed_at_silent_hours) {
      ++context_.counters.given_up;
      reset(*connection);
    } else if (silent_hours == probed_at_silent_hours) {
      connection->owes_window_probe = true;
      want_flush(*connection);
    }
  }
}

// Round robin. A connection that could send nothing, because the ring was full, keeps its place.
void Tcp::flush() {
  while (!awaiting_flush_.empty()) {
    Connection* const connection = connections_.find(awaiting_flush_.front());
    const Outcome outcome = connection == nullptr ? Outcome::finished : transmit_some(*connection);
    if (outcome != Outcome::refused) {
      awaiting_flush_.pop_front();
    }
    if (outcome == Outcome::has_more) {
      awaiting_flush_.push_back(connection->id);
    }
    if (connection != nullptr) {
      connection->awaits_flush = outcome != Outcome::finished;
      settle(*connection);
    }
    if (outcome == Outcome::refused) {
      free_ended();
      return;
    }
  }
  ended_since_flush_ = 0;
}

// While the ring stays full, closed connections would pile up in the queue. Scan for them once they are half of it,
// which amortises the cost.
void Tcp::free_ended() {
  if (ended_since_flush_ <= awaiting_flush_.size() / 2) {
    return;
  }
  ended_since_flush_ = 0;
  awaiting_flush_.remove_if([&](Id<Connection> id) {
    Connection* const connection = connections_.find(id);
    if (connection != nullptr && connection->stage == Stage::closed && !connection->is_held()) {
      destroy(*connection);
    }
    return connections_.find(id) == nullptr;
  });
}

RunTime Tcp::next_deadline() const {
  if (!awaiting_events_.empty() || !gone_flows_.empty()) {
    return context_.now;
  }
  return std::min({timers_.next_deadline(), time_waits_.empty() ? never : time_waits_[0].ends_at,
                   connections_.size() == 0 ? never : sweep_at_});
}

void Tcp::end_all(Scope scope) {
  connections_.for_each([&](Connection& connection) {
    if (connection.flow.remote.scope() == scope) {
      connection.stage == Stage::syn_sent ? fail(connection, Failure::address_lost) : end(connection);
    }
  });
}

void Tcp::send(Handle handle, Buffer bytes) {
  Connection& connection = held(handle);
  connection.is_sending = true;
  if (connection.stage == Stage::open && !connection.out.fin_is_queued) {
    transfer_of(connection).sender.push(std::move(bytes), context_.now);
    recount(connection);
    want_flush(connection);
  } else {
    reset(connection);
  }
  want_events(connection);
}

void Tcp::finish_sending(Handle handle) {
  Connection& connection = held(handle);
  if (connection.stage == Stage::open && !connection.out.fin_is_queued) {
    transfer_of(connection).sender.push({}, context_.now);
    connection.out.fin_is_queued = true;
    want_flush(connection);
  }
}

void Tcp::pause(Handle handle) { held(handle).is_paused = true; }

void Tcp::resume(Handle handle) {
  Connection& connection = held(handle);
  if (connection.is_paused) {
    connection.is_paused = connection.lacks_room = false;
    connection.owes_ack = true;
    want_flush(connection);
    want_events(connection);
  }
}

void Tcp::close(Handle handle) {
  Connection& connection = held(handle);
  finish_sending(handle);
  connection.holder = Holder::nobody;
  connection.is_paused = false;
  want_flush(connection);
  if (connection.stage != Stage::open) {
    if (connection.transfer != nullptr) {
      connection.transfer->reassembly.drop_before(connection.in.next);
      recount(connection);
    }
    return;
  }
  transfer_of(connection).limit_at = context_.now + orphan_life;
  if (++context_.counters.orphans > orphans_max || connection.unread_bytes() > 0) {
    reset(connection);
  }
}

void Tcp::detach(Handle handle) {
  Connection& connection = held(handle);
  connection.holder = Holder::handler_detaching;
  want_events(connection);
}

Handle Tcp::adopt(std::unique_ptr<MovingConnection> moving, Tag tag) {
  auto& detached = static_cast<DetachedConnection&>(*moving);
  if (Connection* const stale = find(detached.state.flow); stale != nullptr && detached.state.stage != Stage::closed) {
    end(*stale);
  }
  Connection& connection = insert(std::move(detached.state));
  connection.holder = Holder::handler;
  connection.tag = tag;
  connection.is_adopted = true;
  connection.lacks_room = false;
  rebind(connection, &context_.pool, &context_.counters);
  if (connection.transfer != nullptr) {
    connection.transfer->connection = connection.id;
    recount(connection);
  }
  if (connection.stage == Stage::closed) {
    gone_flows_.push_back(connection.flow);
  } else if (detached.local != link_.source_for(connection.flow.remote)) {
    end(connection);
  } else if (connection.stage == Stage::time_wait) {
    begin_time_wait(connection);
  }
  want_flush(connection);
  want_events(connection);
  return connection.handle();
}

Connection* Tcp::find(const Flow& flow) {
  return index_.find(secrets_.hash(flow), [&](const Connection& connection) { return connection.flow == flow; });
}

Connection& Tcp::held(Handle handle) {
  Connection* const connection = connections_.at(std::to_underlying(handle));
  TERNMQ_ASSERT(connection != nullptr && connection->is_held());
  return *connection;
}

Connection& Tcp::insert(ConnectionState state) {
  Connection& connection = connections_.create(std::move(state));
  if (connection.stage != Stage::closed) {
    index_.insert(secrets_.hash(connection.flow), connection);
  }
  context_.counters.connections = connections_.size();
  return connection;
}

void Tcp::unlist(Connection& connection) {
  if (connection.stage != Stage::closed) {
    index_.erase(secrets_.hash(connection.flow), connection);
  }
}

void Tcp::destroy(Connection& connection) {
  if (connection.transfer != nullptr) {
    context_.counters.buffered_bytes -= connection.transfer->charged_bytes;
  }
  connections_.destroy(connection.id);
  context_.counters.connections = connections_.size();
}

Transfer& Tcp::transfer_of(Connection& connection) {
  if (connection.transfer == nullptr) {
    connection.transfer.reset(new (BlockPool::take(&context_.pool, sizeof(Transfer))) Transfer(
        &context_.pool, connection.id, connection.out, context_.counters, context_.now));
  }
  return *connection.transfer;
}

void Tcp::recount(Connection& connection) {
  Transfer& transfer = *connection.transfer;
  context_.counters.buffered_bytes -= transfer.charged_bytes;
  transfer.charged_bytes = transfer.sender.queue().memory_bytes() + transfer.reassembly.memory_bytes();
  context_.counters.buffered_bytes += transfer.charged_bytes;
}

// The last quarter is kept for receiving.
bool Tcp::is_short_of_memory() const { return context_.counters.buffered_bytes > buffer_bytes_max_ / 4 * 3; }

// Only the bytes that came in order stay, for a handler that has yet to read them.
void Tcp::end(Connection& connection) {
  if (connection.stage == Stage::closed) {
    return;
  }
  context_.counters.half_open -= connection.stage == Stage::syn_received ? 1 : 0;
  context_.counters.orphans -= connection.stage == Stage::open && connection.holder == Holder::nobody ? 1 : 0;
  unlist(connection);
  connection.stage = Stage::closed;
  ++ended_since_flush_;
  if (connection.is_adopted) {
    gone_flows_.push_back(connection.flow);
  }
  if (connection.transfer != nullptr) {
    connection.transfer->sender.abandon();
    connection.transfer->reassembly.drop_from(connection.received_end());
    connection.transfer->limit_at = never;
    recount(connection);
  }
  want_flush(connection);
  want_events(connection);
}

void Tcp::reset(Connection& connection) {
  if (connection.stage == Stage::open) {
    // A peer takes a reset only within its window.
    const Seq edge = connection.out.unacknowledged + connection.out.peer_window;
    send_reset(connection.flow, std::min(connection.out.next, edge), connection.in.next);
  }
  end(connection);
}

void Tcp::begin_time_wait(Connection& connection) {
  if (time_waits_.size() == time_wait_max) {
    end_oldest_time_wait();
  }
  context_.counters.orphans -= connection.holder == Holder::nobody ? 1 : 0;
  connection.stage = Stage::time_wait;
  if (connection.transfer != nullptr) {
    connection.transfer->limit_at = never;
  }
  time_waits_.push_back({connection.id, context_.now + time_wait_length});
}

void Tcp::end_oldest_time_wait() {
  if (Connection* const connection = connections_.find(time_waits_.pop_front().connection)) {
    end(*connection);
  }
}

void Tcp::want_flush(Connection& connection) {
  if (connection.awaits_flush) {
    return;
  }
  connection.awaits_flush = true;
  awaiting_flush_.push_back(connection.id);
}

void Tcp::settle(Connection& connection) {
  if (connection.stage == Stage::closed && !connection.is_held()) {
    destroy(connection);
    return;
  }
  want_events(connection);
  if (connection.transfer == nullptr) {
    return;
  }
  Transfer& transfer = *connection.transfer;
  const bool has_gap = transfer.reassembly.has_gap(connection.in.next);
  transfer.gap_ends_at = has_gap ? std::min(transfer.gap_ends_at, context_.now + gap_life) : never;
  if (transfer.sender.is_idle() && transfer.reassembly.empty() && transfer.limit_at == never && !transfer.early_fin) {
    connection.transfer.reset();
  } else {
    timers_.set(transfer, std::min({transfer.sender.deadline(), transfer.limit_at, transfer.gap_ends_at}));
  }
}

// Frames of this turn may have moved the deadlines since the timer was set.
void Tcp::on_timer(Connection& connection) {
  Transfer& transfer = *connection.transfer;
  const RunTime now = context_.now;
  want_flush(connection);
  if (transfer.gap_ends_at <= now) {  // RFC 2018, 8: the peer keeps these bytes until they are acknowledged in order.
    transfer.gap_ends_at = never;
    transfer.reassembly.drop_from(connection.in.next);
    recount(connection);
  }
  if (connection.stage == Stage::syn_received) {
    repeat_syn_ack(connection);
  } else if (connection.stage == Stage::syn_sent) {
    repeat_syn(connection);
  } else if (transfer.limit_at <= now || transfer.sender.unanswered_for(now) > silence_max) {
    ++context_.counters.given_up;
    reset(connection);
  } else if (is_short_of_memory() && transfer.sender.stalled_for(now) > stall_max_when_short) {
    ++context_.counters.evicted;
    context_.warnings.warn(now, [&] {
      return fmt::format("reset {}: it is not accepting data, and the network's buffers are nearly full",
                         to_string(Endpoint{to_address(connection.flow.remote), connection.flow.remote_port}));
    });
    reset(connection);
  } else if (transfer.sender.on_timer(now, link_.awaits_ring())) {
    connection.owes_window_probe = true;
  }
}

// While memory is short, a connection holds one send at a time.
bool Tcp::send_is_done(const Connection& connection) const {
  if (connection.transfer == nullptr || connection.holder == Holder::handler_detaching) {
    return true;
  }
  const Sender& sender = connection.transfer->sender;
  return is_short_of_memory() ? sender.queue().empty() : !sender.has_backlog();
}

void Tcp::want_events(Connection& connection) {
  if (connection.awaits_events || !connection.is_held()) {
    return;
  }
  if ((connection.is_sending && send_is_done(connection)) || connection.holder == Holder::handler_detaching ||
      (connection.is_reading() && connection.unread_bytes() > 0) ||
      (!connection.end_was_told && has_ended(connection))) {
    connection.awaits_events = true;
    awaiting_events_.push_back(connection.id);
  }
}

void Tcp::give_events(Connection& connection) {
  if (connection.is_held() && connection.is_sending && send_is_done(connection)) {
    connection.is_sending = false;
    context_.handler.on_sent(connection.tag, connection.stage != Stage::closed);
  }
  deliver_unread(connection);
  if (connection.holder == Holder::handler && !connection.end_was_told && has_ended(connection)) {
    connection.end_was_told = true;
    context_.handler.on_receiving_ended(connection.tag);
  }
  if (connection.holder == Holder::handler_detaching && !connection.is_sending) {
    hand_over(connection);
  } else {
    want_events(connection);
  }
}

void Tcp::hand_over(Connection& connection) {
  const Tag tag = connection.tag;
  unlist(connection);
  if (connection.transfer != nullptr) {
    connection.transfer->cancel_timer();
    context_.counters.buffered_bytes -= std::exchange(connection.transfer->charged_bytes, 0);
  }
  // The peer may have seen the window close since reading stopped.
  connection.owes_ack = connection.owes_ack || connection.is_paused || connection.lacks_room;
  auto detached = std::make_unique<DetachedConnection>();
  detached->state = std::move(static_cast<ConnectionState&>(connection));
  detached->local = link_.source_for(detached->state.flow.remote);
  rebind(detached->state, nullptr, nullptr);
  destroy(connection);
  context_.handler.on_detached(tag, std::move(detached));
}

}  // namespace ternmq::net
