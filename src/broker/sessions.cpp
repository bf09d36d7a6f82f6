#include "broker/sessions.hpp"

#include <algorithm>

#include "broker/core.hpp"
#include "mqtt/properties.hpp"

namespace ternmq::broker {
namespace {

using std::chrono::seconds;

std::unique_ptr<Will> store_will(const mqtt::Connect& connect, BlockPool& pool) {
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
  return std::make_unique<Will>(Will{MessageRef(message, &pool), connect.will_delay_s});
}

}  // namespace

Session* Sessions::find(std::string_view key) const {
  return by_key_.find(core_.commons.hash(key), [&](const Session& session) { return session.name.key() == key; });
}

std::uint32_t Sessions::granted_expiry_s(const Connection& connection, std::uint32_t asked_s) const {
  return core_.listener_of(connection).persistent_sessions ? std::min(asked_s, core_.limits.session_expiry_max_s) : 0;
}

Sessions::Claim Sessions::claim(const Connection& connection) {
  const Arrival& arrival = *connection.arrival;
  Session* session = find(arrival.session_key);
  if (session != nullptr && session->connection != nullptr) {
    evict(*session->connection, connection);
    session = find(arrival.session_key);
  }
  if (session != nullptr) {
    if (!arrival.connect.clean_start && core_.listener_of(connection).persistent_sessions &&
        session->ends_at > core_.now.run) {
      return {session, true};
    }
    end(*session);
  }
  if (!core_.commons.sessions.take(1, core_.limits.sessions_max)) {
    return {nullptr, false};
  }
  session = &sessions_.create(arrival.session_key, arrival.principal);
  by_key_.insert(core_.commons.hash(arrival.session_key), *session);
  return {session, false};
}

void Sessions::evict(Connection& old, const Connection& successor) {
  const bool has_unread_input = old.is_paused;
  core_.inbound.drain(old);  // Its last messages, and perhaps a DISCONNECT, may be waiting.
  core_.endings.reject(old, {mqtt::Reason::session_taken_over, "another connection took over its client id"},
                       fmt::format("from {}{}", to_string(successor.remote),
                                   has_unread_input ? "; it was held, so its last packets were never read" : ""));
}

void Sessions::attach(Session& session, Connection& connection) {
  const Arrival& arrival = *connection.arrival;
  connection.phase = Phase::connected;
  connection.session = &session;
  session.connection = &connection;
  session.cancel_timer();
  session.ends_at = never;
  session.expiry_s = granted_expiry_s(connection, arrival.connect.session_expiry_s);
  session.will = store_will(arrival.connect, core_.pool);  // A delayed will is void now: v5 [MQTT-3.1.3-9].
  if (session.name.principal() != arrival.principal) {
    session.name = {arrival.session_key, arrival.principal};
    if (!session.subscriptions.empty()) {
      core_.router.forget_routes();
    }
    core_.outbound.withdraw_forbidden(session);
  }
  core_.members.announce(session);
  core_.outbound.resume(session);
}

void Sessions::detach(Session& session, bool publishes_will) {
  session.connection = nullptr;
  core_.members.give_back(session);
  core_.pressure.relax({.session = &session});
  if (!publishes_will) {
    session.will.reset();
  }
  if (session.expiry_s == 0) {
    end(session);
    return;
  }
  if (session.expiry_s != mqtt::session_never_expires) {
    session.ends_at = core_.now.run + seconds{session.expiry_s};
  }
  if (session.will != nullptr && session.will->delay_s == 0) {
    publish_will(session);
  }
  const RunTime will_at = session.will != nullptr ? core_.now.run + seconds{session.will->delay_s} : never;
  core_.session_timers.set(session, std::min(will_at, session.ends_at));
}

void Sessions::begin_touch(Session& session) {
  if (session.queues == nullptr) {
    session.queues = make_pooled<Queues>(core_.pool);
  }
  session.queues->is_touched = true;
  touched_.push_back(session.id);
}

void Sessions::free_empty_queues() {
  for (const SessionId id : touched_) {
    if (Session* const session = find(id)) {
      session->queues->is_touched = false;
      if (session->queues->empty()) {
        session->queues.reset();
      }
    }
  }
  touched_.clear();
}

void Sessions::on_timer(Session& session) {
  if (session.ends_at <= core_.now.run) {
    end(session);
  } else {
    publish_will(session);
    core_.session_timers.set(session, session.ends_at);
  }
}

void Sessions::publish_will(Session& session) {
  if (const std::unique_ptr<Will> will = std::move(session.will)) {
    Publication publication({core_.self}, &session);
    publication.message = will->message.view();
    const auto route = core_.router.route(publication.message.topic);
    TERNMQ_ASSERT(route.has_value());  // Checked at CONNECT.
    core_.dispatcher.publish(publication, **route);
  }
}

void Sessions::record_undelivered(Session& session) {
  const Queues* const queues = session.queues.get();
  if (queues == nullptr) {
    return;
  }
  std::size_t undelivered = queues->backlog.queue.size();
  for (std::size_t i = 0; i < queues->in_flight.size(); ++i) {
    undelivered += queues->in_flight[i].message ? 1U : 0U;
  }
  if (undelivered != 0) {
    core_.drops.record(DropReason::session_ended, {.session = &session}, {}, undelivered);
  }
}

void Sessions::record_undelivered() {
  sessions_.for_each([&](Session& session) { record_undelivered(session); });
}

void Sessions::end(Session& session) {
  core_.subscriptions.remove_all(session);
  publish_will(session);
  record_undelivered(session);
  core_.pressure.forget({.session = &session});
  by_key_.erase(core_.commons.hash(session.name.key()), session);
  core_.commons.sessions.give_back(1);
  sessions_.destroy(session.id);
}

}  // namespace ternmq::broker
