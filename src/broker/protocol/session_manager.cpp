#include "broker/protocol/session_manager.hpp"

#include <algorithm>

#include "base/prefetch.hpp"
#include "broker/core.hpp"
#include "mqtt/properties.hpp"

namespace ternmq::broker {
namespace {

using std::chrono::seconds;

constexpr mqtt::Violation past_its_share{
    mqtt::Reason::quota_exceeded,
    "its session has ended, since its queue is not stored and outgrew its share of the memory"};
constexpr mqtt::Violation no_session_left{mqtt::Reason::quota_exceeded, "the broker has as many sessions as it may"};
constexpr mqtt::Violation no_memory_for_session{mqtt::Reason::quota_exceeded,
                                                "memory is short for a session or a will"};
constexpr mqtt::Violation cannot_store{mqtt::Reason::quota_exceeded,
                                       "storage is full or failing, so its session cannot be kept"};

std::unique_ptr<Will> store_will(const PendingConnect& arrival, BlockPool& pool) {
  const mqtt::Connect& connect = arrival.connect;
  if (!connect.will) {
    return nullptr;
  }
  const mqtt::Publish& will = *connect.will;
  Buffer properties(&pool);
  mqtt::copy_forwarded_properties(will.properties, properties);
  const MessageView message{.topic = will.topic,
                            .properties = properties.bytes(),
                            .payload = will.payload,
                            .facts = {.expiry_s = will.expiry_s, .qos = will.qos, .retain = will.retain}};
  return std::make_unique<Will>(Will{.message = MessageRef(message, &pool),
                                     .delay_s = connect.will_delay_s,
                                     .serial = arrival.proof.serial,
                                     .issuer = arrival.lineage.issuer});
}

bool is_overrun(const Session& session) { return session.queues != nullptr && session.queues->is_overrun; }

}  // namespace

Session* SessionManager::find(std::string_view key) const {
  return by_key_.find(core_.shared.hash(key), [&](const Session& session) { return session.name.key() == key; });
}

std::uint32_t SessionManager::granted_expiry_s(const Connection& connection, std::uint32_t asked_s) const {
  if (connection.is_link) {
    return asked_s;
  }
  return core_.listener_of(connection).persistent_sessions ? std::min(asked_s, core_.limits.session_expiry_max_s) : 0;
}

SessionManager::Claim SessionManager::claim(const Connection& connection) {
  const PendingConnect& arrival = *connection.arrival;
  Session* session = find(arrival.session_key);
  const bool is_durable = core_.journal.is_on() && granted_expiry_s(connection, arrival.connect.session_expiry_s) != 0;
  // Coming back to take its messages is what makes room.
  if (is_durable && core_.journal.health() >= (session != nullptr ? StoreHealth::failing : StoreHealth::full)) {
    return {.refusal = &cannot_store};
  }
  // These outlive the connection, so closing it would not give their memory back.
  const bool is_new_and_stays =
      session == nullptr && granted_expiry_s(connection, arrival.connect.session_expiry_s) != 0;
  if ((is_new_and_stays || arrival.packet.size() > 2 * kib) &&
      !core_.memory_budget.allows(16 * arrival.packet.size())) {
    return {.refusal = &no_memory_for_session};
  }
  if (session != nullptr && session->connection != nullptr) {
    evict(*session->connection, connection);
    session = find(arrival.session_key);
  }
  if (session != nullptr && session->will != nullptr && session->will->is_cut_off) {
    core_.stored_wills.note_return();
    erase_will(*session);
  } else if (arrival.connect.will) {
    core_.stored_wills.note_login(arrival.principal.identity, *arrival.connect.will);
  }
  if (session != nullptr) {
    if (!arrival.connect.clean_start && core_.listener_of(connection).persistent_sessions &&
        session->ends_at > core_.now.run && session->expiry_s != 0 && !is_overrun(*session)) {
      return {session, true};
    }
    end(*session);
  }
  if (!core_.shared.sessions.take(1, core_.limits.sessions_max)) {
    return {.refusal = &no_session_left};
  }
  session = &create(arrival.session_key, arrival.principal);
  session->is_durable = is_durable;
  return {session};
}

Session& SessionManager::create(std::string_view key, const Principal& principal) {
  Session& session = sessions_.create(key, principal);
  by_key_.insert(core_.shared.hash(key), session);
  return session;
}

Session& SessionManager::provide(std::string_view key, const Principal& principal, bool outlasts_link) {
  if (Session* const session = find(key)) {
    return *session;
  }
  core_.shared.sessions.force(1);
  Session& session = create(key, principal);
  session.expiry_s = outlasts_link ? mqtt::session_never_expires : 0;
  session.is_durable = outlasts_link && core_.journal.is_on();
  if (session.is_durable) {
    write_to_journal(session, false);
  }
  return session;
}

void SessionManager::drop_will(Session& session) {
  if (session.will != nullptr) {
    core_.drops.record(DropReason::publish_denied, {.session = &session}, session.will->message.view().topic);
    erase_will(session);
  }
}

void SessionManager::erase_will(Session& session) {
  const std::unique_ptr<Will> will = std::move(session.will);
  if (will == nullptr || session.stored_as == 0) {
    return;
  }
  core_.journal.write(record::WillGone{session.stored_as});
  if (will->is_cut_off) {
    core_.journal.write(
        record::Left{session.stored_as, session.expiry_s, core_.journal.stored_time_of(core_.started_at)});
  }
}

void SessionManager::withdraw_forbidden(Session& session) {
  if (session.will != nullptr && !core_.authorizer.may_publish(session.actor(), session.will->message.view().topic)) {
    drop_will(session);
  }
  if (session.has_queues()) {
    core_.outbound.withdraw_forbidden(session);
    core_.outbound.pump(session);
  }
}

Session& SessionManager::restore(const record::Session& stored, const Principal& principal) {
  core_.shared.sessions.force(1);
  Session& session = create(stored.key, principal);
  session.is_durable = true;
  session.stored_as = stored.owner;
  session.expiry_s = stored.expiry_s;
  return session;
}

void SessionManager::set_aside(Session& session) {
  by_key_.erase(core_.shared.hash(session.name.key()), session);
  const std::string key = fmt::format("x{}{}{}", session.stored_as, '\0', session.client_id());
  session.name = {key, session.name.principal()};
  by_key_.insert(core_.shared.hash(key), session);
}

// One that was connected when the broker went counts as having left now. While its will waits, it stays connected on
// disk, so that a further start knows that its client did not fail.
void SessionManager::leave_restored(Session& session, StoredTime left_at) {
  const RunTime now = core_.now.run;
  if (session.will != nullptr) {
    session.will->is_restored = true;
    session.will->is_cut_off = left_at == 0;
    core_.stored_wills.add(session);
  } else if (left_at == 0) {
    core_.journal.write(record::Left{session.stored_as, session.expiry_s, core_.now.stored()});
  }
  leave(session, left_at == 0 ? now : std::min(now, core_.journal.run_time_of(left_at)));
}

// The limit may have been lowered since the session was stored.
std::uint32_t SessionManager::lasts_s(const Session& session) const {
  return core_.is_bridge_listener(session.actor().listener)
             ? session.expiry_s
             : std::min(session.expiry_s, core_.limits.session_expiry_max_s);
}

void SessionManager::leave(Session& session, RunTime left) {
  if (const std::uint32_t span_s = lasts_s(session); span_s != mqtt::session_never_expires) {
    session.ends_at = left + seconds{span_s};
  }
  const RunTime will_at = session.will != nullptr ? left + seconds{session.will->delay_s} : never;
  core_.session_timers.set(session, std::max(std::min(will_at, session.ends_at), core_.now.run));
}

void SessionManager::write_to_journal(Session& session, bool had_will) {
  JournalWriter& journal = core_.journal;
  if (!session.is_durable && !journal.takes_more()) {
    core_.drops.record(DropReason::not_stored, {.session = &session}, session.will->message.view().topic);
    return;
  }
  session.stored_as = session.stored_as != 0 ? session.stored_as : journal.next_id();
  const Actor actor = session.actor();
  journal.write(record::Session{.owner = session.stored_as,
                                .key = session.name.key(),
                                .identity = actor.identity,
                                .role = static_cast<std::uint8_t>(actor.role),
                                .has_certificate = actor.has_certificate,
                                .port = static_cast<std::uint16_t>(core_.config.listeners[actor.listener].port),
                                .expiry_s = session.expiry_s,
                                .listener = address_of(core_.config.listeners[actor.listener]),
                                .serial = session.will != nullptr ? session.will->serial : 0,
                                .issuer = session.will != nullptr ? session.will->issuer : 0});
  if (const Will* const will = session.will.get()) {
    journal.write(record::Will{session.stored_as, will->delay_s, journal.write_pieces(will->message.view())});
  } else if (had_will) {
    journal.write(record::WillGone{session.stored_as});
  }
}

void SessionManager::evict(Connection& old, const Connection& successor) {
  const bool has_unread_input = old.is_paused;
  core_.inbound.drain(old);  // Its last messages, and perhaps a DISCONNECT, may be waiting.
  core_.disconnector.reject(old, {mqtt::Reason::session_taken_over, "another connection took over its client id"},
                            fmt::format("from {}{}", to_string(successor.remote),
                                        has_unread_input ? "; it was held, so its last packets were never read" : ""));
}

void SessionManager::attach(Session& session, Connection& connection) {
  const PendingConnect& arrival = *connection.arrival;
  connection.phase = Phase::connected;
  connection.session = &session;
  connection.since_s = static_cast<std::uint32_t>(core_.now.wall.time_since_epoch().count());
  core_.counters.clients += 1;
  session.connection = &connection;
  session.cancel_timer();
  session.ends_at = never;
  session.expiry_s = granted_expiry_s(connection, arrival.connect.session_expiry_s);
  const bool had_will = session.will != nullptr;
  session.will = store_will(arrival, core_.pool);  // A delayed will is void now: v5 [MQTT-3.1.3-9].
  if (session.name.principal() != arrival.principal) {
    session.name = {arrival.session_key, arrival.principal};
    if (!session.subscriptions.empty()) {
      core_.router.forget_routes();
    }
    core_.outbound.withdraw_forbidden(session);
    core_.refusals.renew({.session = &session});
    core_.shares.forget(session.queues->backlog);
    core_.backpressure.relax({.session = &session});
  }
  if (session.is_durable || (session.will != nullptr && core_.journal.is_on())) {
    write_to_journal(session, had_will);
  }
  // Or a crash would turn its last connection's will into one that its return voids.
  if (forget_durable_ends(); !recent_ends_.empty() && recently_ended_.contains(core_.shared.hash(session.name.key()))) {
    core_.transport.await_disk(connection);
  }
  core_.members.announce(session);
  core_.outbound.resume(session);
}

void SessionManager::detach(Session& session, WillFate fate) {
  session.connection = nullptr;
  core_.counters.clients -= 1;
  core_.members.give_back(session);
  core_.spill_reader.take_back(session);
  // On disk it then stays as after a crash: connected, and with its will.
  const bool stays_connected =
      fate == WillFate::kept_for_next_start && session.will != nullptr && session.stored_as != 0;
  if (stays_connected) {
    session.will.reset();
  } else if (fate == WillFate::withdrawn) {
    erase_will(session);
  }
  if (session.expiry_s == 0 || is_overrun(session)) {
    stays_connected ? erase(session) : end(session);
    return;
  }
  if (session.is_durable && !stays_connected) {
    core_.journal.write(record::Left{session.stored_as, session.expiry_s, core_.now.stored()});
  }
  const Recipient recipient{.session = &session};
  const DeliveryQueue& backlog = core_.backpressure.backlog_of(recipient);
  if (session.is_durable) {
    core_.spill_reader.evict(session);
  } else if (!(backlog.empty() && session.queues->in_flight.empty()) && !core_.shares.refuses_at_share(recipient) &&
             !core_.shares.has_memory_for(recipient, backlog, 0)) {
    end_overrun(session);
    return;
  }
  core_.backpressure.relax(recipient);
  if (session.will != nullptr && session.will->delay_s == 0) {
    publish_will(session);
  }
  leave(session, core_.now.run);
  if (is_overrun(session)) {  // By its own will.
    overrun(session);
  }
}

void SessionManager::overrun(Session& session) {
  touch(session).is_overrun = true;
  core_.session_timers.set(session, core_.now.run);
}

void SessionManager::end_overrun(Session& session) {
  core_.counters.overrun_sessions += 1;
  touch(session).is_overrun = true;
  if (session.connection != nullptr) {
    core_.disconnector.reject(*session.connection, past_its_share);
  } else {
    core_.disconnector.warn(
        [&] { return fmt::format("client {}: {}", quote(session.client_id()), past_its_share.text); });
    end(session);
  }
}

void SessionManager::begin_touch(Session& session) {
  if (session.queues == nullptr) {
    session.queues = make_pooled<Queues>(core_.pool);
    if (session.compact_queue != nullptr) {
      CompactQueues::expand(session);
    }
  }
  session.queues->is_touched = true;
  touched_.push_back(session.id);
}

void SessionManager::count_queued(Queues& queues, std::uint64_t messages, std::uint64_t bytes) {
  core_.counters.queued_messages += messages - std::exchange(queues.counted_messages, messages);
  core_.counters.queued_bytes += bytes - std::exchange(queues.counted_bytes, bytes);
}

void SessionManager::free_empty_queues() {
  constexpr std::size_t step = 8;
  for (std::size_t index = 0; index < touched_.size(); ++index) {
    if (index + 2 * step < touched_.size()) {
      prefetch(at(touched_[index + 2 * step].slot));
      if (const Session* const coming = at(touched_[index + step].slot)) {
        prefetch(coming->queues.get());
      }
    }
    if (Session* const session = find(touched_[index])) {
      Queues& queues = *session->queues;
      queues.is_touched = false;
      const Spill::Amount waiting = queues.waiting();
      count_queued(queues, waiting.count + queues.in_flight.size(), waiting.payload_bytes);
      if (queues.empty()) {
        session->queues.reset();
      } else {
        core_.compact_queues.compact(*session);
      }
    }
  }
  touched_.clear();
}

void SessionManager::on_timer(Session& session) {
  const RunTime now = core_.now.run;
  if (is_overrun(session)) {
    end_overrun(session);
  } else if (session.will != nullptr && session.will->is_restored && now < core_.stored_wills.due_at()) {
    core_.session_timers.set(session, core_.stored_wills.due_at());
  } else if (session.ends_at <= now) {
    core_.counters.expired_sessions += 1;
    end(session);
  } else {
    core_.session_timers.set(session, session.ends_at);
    publish_will(session);
  }
}

void SessionManager::publish_will(Session& session) {
  if (session.will == nullptr) {
    return;
  }
  Publication publication({core_.self}, &session);
  publication.message = session.will->message.view();
  publication.is_stored_will = session.stored_as != 0;
  const auto route = core_.router.route(publication.message.topic);
  TERNMQ_ASSERT(route.has_value());  // Checked at CONNECT, or when it was restored.
  core_.fanout.publish(publication, **route);
  erase_will(session);
}

void SessionManager::publish_unstored_wills() {
  sessions_.for_each([&](Session& session) {
    if (session.stored_as == 0) {
      publish_will(session);
    }
  });
}

void SessionManager::record_undelivered(Session& session) {
  if (!session.has_queues()) {
    return;
  }
  const Queues* const queues = &touch(session);
  std::size_t undelivered = queues->backlog.size();
  for (std::size_t i = 0; i < queues->in_flight.size(); ++i) {
    undelivered += queues->in_flight[i].message ? 1U : 0U;
  }
  if (undelivered != 0) {
    core_.drops.record(DropReason::session_ended, {.session = &session}, {}, undelivered);
  }
}

void SessionManager::record_undelivered() {
  sessions_.for_each([&](Session& session) {
    if (!session.is_durable) {
      record_undelivered(session);
    }
  });
}

void SessionManager::end(Session& session) {
  core_.subscribe_handler.remove_all(session);
  publish_will(session);
  if (session.stored_as != 0) {
    core_.journal.write(record::End{session.stored_as});
    forget_durable_ends();
    const std::uint64_t hash = core_.shared.hash(session.name.key());
    recent_ends_.push_back({core_.journal.next_mark(), hash});
    recently_ended_.insert(hash);
  }
  erase(session);
}

void SessionManager::forget_durable_ends() {
  while (!recent_ends_.empty() && core_.journal.is_durable(recent_ends_.front().first)) {
    recently_ended_.erase(recently_ended_.find(recent_ends_.pop_front().second));
  }
}

// From memory alone.
void SessionManager::erase(Session& session) {
  core_.subscribe_handler.remove_all(session);
  record_undelivered(session);
  core_.backpressure.forget({.session = &session});
  count_queued(touch(session), 0, 0);
  by_key_.erase(core_.shared.hash(session.name.key()), session);
  core_.shared.sessions.give_back(1);
  sessions_.destroy(session.id);
}

}  // namespace ternmq::broker
