#include "broker/protocol/session_manager.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "broker/auth/authorizer.hpp"
#include "broker/delivery/backpressure.hpp"
#include "broker/delivery/fanout.hpp"
#include "broker/delivery/outbound.hpp"
#include "broker/delivery/queue_shares.hpp"
#include "broker/delivery/refusals.hpp"
#include "broker/delivery/shared_members.hpp"
#include "broker/delivery/spill_reader.hpp"
#include "broker/limits/drop_reporter.hpp"
#include "broker/limits/memory_budget.hpp"
#include "broker/protocol/disconnector.hpp"
#include "broker/protocol/packet_reader.hpp"
#include "broker/protocol/stored_wills.hpp"
#include "broker/protocol/subscribe_handler.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/transport/transport.hpp"
#include "mqtt/properties.hpp"

namespace ternmq::broker {
namespace {

using std::chrono::seconds;

constexpr mqtt::Violation past_its_share{
    mqtt::Reason::quota_exceeded,
    "its session has ended, since its queue is not stored and outgrew its share of the memory"};
constexpr mqtt::Violation no_session_left{mqtt::Reason::quota_exceeded, "the broker has reached its session limit"};
constexpr mqtt::Violation no_memory_for_session{mqtt::Reason::quota_exceeded,
                                                "memory is short, so its session or will cannot be kept"};
constexpr mqtt::Violation cannot_store{mqtt::Reason::quota_exceeded,
                                       "storage is full or failing, so its session cannot be kept"};

std::unique_ptr<Will> store_will(const PendingConnect& connect_info, bool upgrades_qos, BlockPool& pool) {
  const mqtt::Connect& connect = connect_info.connect;
  if (!connect.will) {
    return nullptr;
  }
  const mqtt::Publish& will = *connect.will;
  Buffer properties(&pool);
  mqtt::copy_forwarded_properties(will.properties, properties);
  const MessageView message{
      .topic = will.topic,
      .properties = properties.bytes(),
      .payload = will.payload,
      .meta = {
          .expiry_s = will.expiry_s, .qos = upgrades_qos ? mqtt::Qos::exactly_once : will.qos, .retain = will.retain}};
  return std::make_unique<Will>(Will{.message = MessageRef(message, &pool),
                                     .delay_s = connect.will_delay_s,
                                     .serial = connect_info.credentials.serial,
                                     .issuer = connect_info.login_basis.issuer});
}

bool is_overrun(const Session& session) { return session.queues != nullptr && session.queues->is_overrun; }

}  // namespace

std::uint32_t SessionManager::granted_expiry_s(const Connection& connection, std::uint32_t asked_s) const {
  if (connection.is_outbound_bridge) {
    return asked_s;
  }
  return context_.listener_of(connection).persistent_sessions ? std::min(asked_s, context_.limits.session_expiry_max_s)
                                                              : 0;
}

SessionManager::ClaimResult SessionManager::claim(const Connection& connection) {
  const PendingConnect& connect_info = *connection.connect_info;
  Session* session = session_table_.find(connect_info.session_key);
  const bool is_durable = journal_.is_on() && granted_expiry_s(connection, connect_info.connect.session_expiry_s) != 0;
  // An existing session may reconnect while storage is full, since delivering its messages frees space.
  if (is_durable && journal_.health() >= (session != nullptr ? StoreHealth::failing : StoreHealth::full)) {
    return {.refusal = &cannot_store};
  }
  // A persistent session and a will outlive the connection, so closing it later would not free their memory.
  const bool is_new_and_stays =
      session == nullptr && granted_expiry_s(connection, connect_info.connect.session_expiry_s) != 0;
  if ((is_new_and_stays || connect_info.packet.size() > 2 * kib) &&
      !memory_budget_.allows(16 * connect_info.packet.size())) {
    return {.refusal = &no_memory_for_session};
  }
  if (session != nullptr && session->connection != nullptr) {
    evict(*session->connection, connection);
    session = session_table_.find(connect_info.session_key);
  }
  if (session != nullptr && session->will != nullptr && session->will->is_from_broker_stop) {
    stored_wills_.note_return();
    erase_will(*session);
  } else if (connect_info.connect.will) {
    stored_wills_.note_login(connect_info.principal.identity, *connect_info.connect.will);
  }
  if (session != nullptr) {
    if (!connect_info.connect.clean_start && context_.listener_of(connection).persistent_sessions &&
        session->ends_at > context_.now.run && session->expiry_s != 0 && !is_overrun(*session)) {
      return {session, true};
    }
    end(*session);
  }
  if (!context_.shared.sessions.take(1, context_.limits.sessions_max)) {
    return {.refusal = &no_session_left};
  }
  session = &session_table_.create(connect_info.session_key, connect_info.principal);
  session->is_durable = is_durable;
  return {session};
}

Session& SessionManager::ensure_bridge_session(std::string_view key, const Principal& principal, bool outlasts_link) {
  if (Session* const session = session_table_.find(key)) {
    return *session;
  }
  context_.shared.sessions.force(1);
  Session& session = session_table_.create(key, principal);
  session.expiry_s = outlasts_link ? mqtt::session_never_expires : 0;
  session.is_durable = outlasts_link && journal_.is_on();
  if (session.is_durable) {
    write_to_journal(session, false);
  }
  return session;
}

void SessionManager::drop_will(Session& session) {
  if (session.will != nullptr) {
    drops_.record(DropReason::publish_denied, {.session = &session}, session.will->message.view().topic);
    erase_will(session);
  }
}

void SessionManager::erase_will(Session& session) {
  const std::unique_ptr<Will> will = std::move(session.will);
  if (will == nullptr || session.stored_as == 0) {
    return;
  }
  journal_.write(record::WillGone{session.stored_as});
  if (will->is_from_broker_stop) {
    journal_.write(
        record::Disconnected{session.stored_as, session.expiry_s, journal_.stored_time_of(context_.started_at)});
  }
}

void SessionManager::withdraw_forbidden(Session& session) {
  if (session.will != nullptr && !authorizer_.may_publish(session.actor(), session.will->message.view().topic)) {
    drop_will(session);
  }
  subscribe_handler_.remove_forbidden(session);
  if (session.has_queues()) {
    outbound_.withdraw_forbidden(session);
    outbound_.pump(session);
  }
}

Session& SessionManager::restore(const record::Session& stored, const Principal& principal) {
  context_.shared.sessions.force(1);
  Session& session = session_table_.create(stored.key, principal);
  session.is_durable = true;
  session.stored_as = stored.owner;
  session.expiry_s = stored.expiry_s;
  return session;
}

void SessionManager::make_unreachable(Session& session) {
  session_table_.rename(session,
                        session_key::make(session_key::unreachable_namespace(session.stored_as), session.client_id()));
}

// A session that was connected when the broker stopped counts as disconnecting now. While its will is pending it stays
// marked as connected on disk, so that another restart still knows that the broker went down, not the client.
void SessionManager::start_restored_timers(Session& session, StoredTime left_at) {
  const RunTime now = context_.now.run;
  if (session.will != nullptr) {
    session.will->is_restored = true;
    session.will->is_from_broker_stop = left_at == 0;
    stored_wills_.add(session);
  } else if (left_at == 0) {
    journal_.write(record::Disconnected{session.stored_as, session.expiry_s, context_.now.stored()});
  }
  start_offline_timers(session, left_at == 0 ? now : std::min(now, journal_.run_time_of(left_at)));
}

// The limit may have been lowered since the session was stored.
std::uint32_t SessionManager::effective_expiry_s(const Session& session) const {
  return context_.is_bridge_listener(session.actor().listener)
             ? session.expiry_s
             : std::min(session.expiry_s, context_.limits.session_expiry_max_s);
}

void SessionManager::start_offline_timers(Session& session, RunTime left) {
  if (const std::uint32_t span_s = effective_expiry_s(session); span_s != mqtt::session_never_expires) {
    session.ends_at = left + seconds{span_s};
  }
  const RunTime will_at = session.will != nullptr ? left + seconds{session.will->delay_s} : never;
  context_.session_timers.set(session, std::max(std::min(will_at, session.ends_at), context_.now.run));
}

void SessionManager::write_to_journal(Session& session, bool had_will) {
  JournalWriter& journal = journal_;
  if (!session.is_durable && !journal.accepts_writes()) {
    drops_.record(DropReason::not_stored, {.session = &session}, session.will->message.view().topic);
    return;
  }
  session.stored_as = session.stored_as != 0 ? session.stored_as : journal.next_id();
  const Actor actor = session.actor();
  journal.write(record::Session{.owner = session.stored_as,
                                .key = session.name.key(),
                                .identity = actor.identity,
                                .role = static_cast<std::uint8_t>(actor.role),
                                .has_certificate = actor.has_certificate,
                                .port = static_cast<std::uint16_t>(context_.config.listeners[actor.listener].port),
                                .expiry_s = session.expiry_s,
                                .listener = address_of(context_.config.listeners[actor.listener]),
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
  packet_reader_.drain(old);  // Its last messages, and perhaps a DISCONNECT, may be waiting.
  disconnector_.close_with_reason(
      old, {mqtt::Reason::session_taken_over, "another connection took over its client id"},
      fmt::format("from {}{}", to_string(successor.remote),
                  has_unread_input ? "; reading from it was paused, so its last packets were never read" : ""));
}

void SessionManager::attach(Session& session, Connection& connection) {
  const PendingConnect& connect_info = *connection.connect_info;
  connection.phase = Phase::connected;
  connection.session = &session;
  connection.since_s = static_cast<std::uint32_t>(context_.now.wall.time_since_epoch().count());
  context_.counters.clients += 1;
  session.connection = &connection;
  session.cancel_timer();
  session.ends_at = never;
  session.expiry_s = granted_expiry_s(connection, connect_info.connect.session_expiry_s);
  const bool had_will = session.will != nullptr;
  // Cancels a delayed will: v5 [MQTT-3.1.3-9].
  session.will = store_will(connect_info, context_.config.server.upgrade_qos, context_.pool);
  if (session.name.principal() != connect_info.principal) {
    session.name = {connect_info.session_key, connect_info.principal};
    if (!session.subscriptions.empty()) {
      router_.invalidate_routes();
    }
    outbound_.withdraw_forbidden(session);
    refusals_.renew({.session = &session});
    shares_.forget(session.queues->backlog);
    backpressure_.relax({.session = &session});
  }
  if (session.is_durable || (session.will != nullptr && journal_.is_on())) {
    write_to_journal(session, had_will);
  }
  // Delay CONNACK until the end of the previous session is durable. Otherwise a crash would restore that session's
  // will, and the client's next login would cancel it.
  if (forget_durable_ends();
      !recent_ends_.empty() && recently_ended_.contains(context_.shared.hash(session.name.key()))) {
    transport_.hold_output_until_commit(connection);
  }
  subscribe_handler_.remove_forbidden(session);
  members_.announce(session);
  outbound_.resume(session);
}

void SessionManager::detach(Session& session, WillFate fate) {
  session.connection = nullptr;
  context_.counters.clients -= 1;
  members_.give_back(session);
  spill_reader_.take_back(session);
  // On disk the session then looks as it would after a crash: connected, and with its will.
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
    journal_.write(record::Disconnected{session.stored_as, session.expiry_s, context_.now.stored()});
  }
  const Recipient recipient{.session = &session};
  const DeliveryQueue& backlog = backpressure_.backlog_of(recipient);
  if (session.is_durable) {
    spill_reader_.evict(session);
  } else if (!(backlog.empty() && session.queues->in_flight.empty()) && !shares_.refuses_at_share(recipient) &&
             !shares_.has_memory_for(recipient, backlog, 0)) {
    end_overrun(session);
    return;
  }
  backpressure_.relax(recipient);
  if (session.will != nullptr && session.will->delay_s == 0) {
    publish_will(session);
  }
  start_offline_timers(session, context_.now.run);
  if (is_overrun(session)) {  // Publishing its will has overflowed its own queue.
    session_table_.overrun(session);
  }
}

// Ends the session at once. Otherwise the member would get the group's next message after missing one.
void SessionManager::on_shard_message(ShardIndex /*from*/, const msg::GroupOverrun& overrun) {
  if (Session* const session = members_.session_of(overrun)) {
    end_overrun(*session);
  }
}

void SessionManager::end_overrun(Session& session) {
  context_.counters.overrun_sessions += 1;
  session_table_.queues_of(session).is_overrun = true;
  if (session.connection != nullptr) {
    disconnector_.close_with_reason(*session.connection, past_its_share);
  } else {
    context_.warn([&] { return fmt::format("client {}: {}", quote(session.client_id()), past_its_share.text); });
    end(session);
  }
}

void SessionManager::on_timer(Session& session) {
  const RunTime now = context_.now.run;
  if (is_overrun(session)) {
    end_overrun(session);
  } else if (session.will != nullptr && session.will->is_restored && now < stored_wills_.due_at()) {
    context_.session_timers.set(session, stored_wills_.due_at());
  } else if (session.ends_at <= now) {
    context_.counters.expired_sessions += 1;
    end(session);
  } else {
    context_.session_timers.set(session, session.ends_at);
    publish_will(session);
  }
}

void SessionManager::publish_will(Session& session) {
  if (session.will == nullptr) {
    return;
  }
  Publication publication({context_.self}, &session);
  publication.message = session.will->message.view();
  publication.is_stored_will = session.stored_as != 0;
  const auto route = router_.route(publication.message.topic);
  TERNMQ_ASSERT(route.has_value());  // Checked at CONNECT, or when it was restored.
  fanout_.publish(publication, **route);
  erase_will(session);
}

void SessionManager::publish_unstored_wills() {
  session_table_.for_each([&](Session& session) {
    if (session.stored_as == 0) {
      publish_will(session);
    }
  });
}

void SessionManager::record_undelivered(Session& session) {
  if (!session.has_queues()) {
    return;
  }
  const Queues* const queues = &session_table_.queues_of(session);
  std::size_t undelivered = queues->backlog.size();
  for (std::size_t i = 0; i < queues->in_flight.size(); ++i) {
    undelivered += queues->in_flight[i].message ? 1U : 0U;
  }
  if (undelivered != 0) {
    drops_.record(DropReason::session_ended, {.session = &session}, {}, undelivered);
  }
}

void SessionManager::record_undelivered() {
  session_table_.for_each([&](Session& session) {
    if (!session.is_durable) {
      record_undelivered(session);
    }
  });
}

void SessionManager::end(Session& session) {
  subscribe_handler_.remove_all(session);
  publish_will(session);
  if (session.stored_as != 0) {
    journal_.write(record::End{session.stored_as});
    forget_durable_ends();
    const std::uint64_t hash = context_.shared.hash(session.name.key());
    recent_ends_.push_back({journal_.next_batch_seq(), hash});
    recently_ended_.insert(hash);
  }
  erase(session);
}

void SessionManager::forget_durable_ends() {
  while (!recent_ends_.empty() && journal_.is_durable(recent_ends_.front().first)) {
    recently_ended_.erase(recently_ended_.find(recent_ends_.pop_front().second));
  }
}

// Removes the session from memory, but not from storage.
void SessionManager::erase(Session& session) {
  subscribe_handler_.remove_all(session);
  record_undelivered(session);
  backpressure_.forget({.session = &session});
  context_.shared.sessions.give_back(1);
  session_table_.destroy(session);
}

}  // namespace ternmq::broker
