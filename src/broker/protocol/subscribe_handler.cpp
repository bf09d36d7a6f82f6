#include "broker/protocol/subscribe_handler.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "broker/auth/authorizer.hpp"
#include "broker/delivery/outbound.hpp"
#include "broker/delivery/refusals.hpp"
#include "broker/delivery/retained_replay.hpp"
#include "broker/delivery/shared_members.hpp"
#include "broker/ipc/barriers.hpp"
#include "broker/limits/memory_budget.hpp"
#include "broker/model/mount_point.hpp"
#include "broker/model/reserved_topics.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/flow_control.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/transport/transport.hpp"

namespace ternmq::broker {
namespace {

using mqtt::PacketType;
using mqtt::Reason;

constexpr mqtt::Violation reply_too_large{Reason::packet_too_large, "the reply would exceed its Maximum Packet Size"};

bool wants_retained(const mqtt::SubscriptionOptions& options, bool is_new) {
  return options.retain_handling == mqtt::RetainHandling::send ||
         (options.retain_handling == mqtt::RetainHandling::send_if_new && is_new);
}

std::map<std::string, mqtt::Qos> filters_of(const Session& session) {
  std::map<std::string, mqtt::Qos> present;
  for (const Subscription& subscription : session.subscriptions) {
    present[TopicTree<Interest>::filter_of(*subscription.node)] = subscription.subscriber().options.qos;
  }
  if (session.memberships != nullptr) {
    for (const auto& [name, membership] : *session.memberships) {
      present[membership->name] = membership->options.qos;
    }
  }
  return present;
}

}  // namespace

const mqtt::Violation* SubscribeHandler::on_request(Connection& connection, PacketType type,
                                                    const mqtt::Subscribe& request) {
  const bool subscribes = type == PacketType::subscribe;
  const BarrierId barrier_id = subscribes ? barriers_.expect(BarrierKind::synced, context_.everyone) : 0;
  std::vector<Reason> reasons;
  reasons.reserve(request.requests.size());
  std::string mounted;
  for (mqtt::SubscriptionRequest each : request.requests) {
    if (connection.is_mounted) {
      each.filter = mounted = mount_filter(context_.listener_of(connection), each.filter);
    }
    reasons.push_back(subscribes ? subscribe(connection, each, barrier_id) : unsubscribe(connection, each.filter));
  }
  refusals_.renew({.session = connection.session});
  if (subscribes) {
    waiters_.push_back({barrier_id, connection.id, connection.session->id});
  } else if (connection.session->is_durable) {
    transport_.hold_output_until_commit(connection);
  }
  Buffer& reply = subscribes ? connection.io_buffers->suback : transport_.output(connection);
  const PacketType reply_type = subscribes ? PacketType::suback : PacketType::unsuback;
  return mqtt::encode_suback(reply, connection.peer, reply_type, request.id, reasons) ? nullptr : &reply_too_large;
}

Reason SubscribeHandler::subscribe(Connection& connection, mqtt::SubscriptionRequest request, BarrierId barrier_id) {
  Session& session = *connection.session;
  mqtt::SubscriptionOptions& options = request.options;
  const auto shared = mqtt::split_shared(request.filter);
  const std::string_view filter = shared ? shared->filter : request.filter;
  if (mqtt::count_levels(filter) > context_.limits.topic_levels_max) {
    return refuse(connection, request.filter, Reason::topic_filter_invalid, "it has too many levels");
  }
  if (connection.is_mounted && mqtt::check_topic_filter(request.filter) != nullptr) {
    return refuse(connection, request.filter, Reason::topic_filter_invalid, "with the mount_point it is not a filter");
  }
  if (!authorizer_.may_subscribe(session.actor(), filter, request.filter)) {
    return refuse(connection, request.filter, context_.denial(), "no rule allows it");
  }
  options.qos = std::min(options.qos, static_cast<mqtt::Qos>(context_.listener_of(connection).qos_max));
  if (connection.is_inbound_bridge) {
    options.no_local = options.retain_as_published = true;
  }

  const bool is_new =
      shared ? SharedMembers::find(session, request.filter) == nullptr : router_.find(session, filter) == nullptr;
  if (is_new && !memory_budget_.allows_filter(session, filter)) {
    return refuse(connection, request.filter, Reason::quota_exceeded, "memory is short");
  }
  const std::size_t session_max = context_.limits.session_subscriptions_max;
  const Scans* const scans = session_table_.queues_of(session).scans.get();
  if ((scans != nullptr && scans->queue.size() > session_max) ||
      (is_new && (session.subscription_count() >= session_max ||
                  !context_.shared.subscriptions.take(1, context_.limits.subscriptions_max)))) {
    return refuse(connection, request.filter, Reason::quota_exceeded, "the subscription limit is reached");
  }
  if (is_new) {
    memory_budget_.note_filter(session, request.filter, true);
  }
  put(session, request.filter, options);
  const bool gets_retained = !shared && wants_retained(options, is_new);
  if (gets_retained) {
    retained_replay_.add(session, filter, barrier_id);
  }
  if (session.is_durable) {
    session.queues->unstored.push_back({barrier_id, std::string(request.filter), options, gets_retained});
  }
  if (context_.config.log.subscriptions) {
    context_.log.write(LogLevel::notice, fmt::format("{}{} {} {}", subscribe_log_start, session.client_id(),
                                                     static_cast<int>(options.qos), request.filter));
  } else if (context_.log.wants(LogLevel::debug)) {
    context_.log.print(LogLevel::debug, "{} subscribed to {} at QoS {}", describe(connection), quote(request.filter),
                       static_cast<int>(options.qos));
  }
  return static_cast<Reason>(options.qos);
}

Reason SubscribeHandler::refuse(const Connection& connection, std::string_view filter, Reason reason,
                                std::string_view why) {
  context_.warn(
      [&] { return fmt::format("{} may not subscribe to {}: {}", describe(connection), quote(filter), why); });
  return reason;
}

Reason SubscribeHandler::unsubscribe(const Connection& connection, std::string_view filter) {
  Session& session = *connection.session;
  if (!authorizer_.may_unsubscribe(session.actor(), filter)) {
    context_.warn([&] { return fmt::format("{} may not unsubscribe from {}", describe(connection), quote(filter)); });
    return context_.denial();
  }
  if (context_.config.log.unsubscriptions) {
    context_.log.write(LogLevel::notice, fmt::format("{}{} {}", unsubscribe_log_start, session.client_id(), filter));
  }
  return unsubscribe(session, filter);
}

Reason SubscribeHandler::unsubscribe(Session& session, std::string_view filter) {
  if (Membership* const membership = SharedMembers::find(session, filter)) {
    members_.leave(*membership);
  } else if (const Subscriber* const subscriber = router_.find(session, filter)) {
    router_.remove(*subscriber);
  } else {
    return Reason::no_subscription_existed;
  }
  context_.shared.subscriptions.give_back(1);
  memory_budget_.note_filter(session, filter, false);
  if (session.is_durable) {
    std::erase_if(session_table_.queues_of(session).unstored,
                  [&](const UnstoredSubscription& it) { return it.filter == filter; });
    journal_.write(record::Unsubscribe{session.stored_as, filter});
  }
  return Reason::success;
}

void SubscribeHandler::remove_all(Session& session) {
  context_.shared.subscriptions.give_back(session.subscription_count());
  memory_budget_.forget_filters(session);
  while (!session.subscriptions.empty()) {
    router_.remove(session.subscriptions.back().subscriber());
  }
  while (session.memberships != nullptr && !session.memberships->empty()) {
    members_.leave(*session.memberships->begin()->second);
  }
}

void SubscribeHandler::remove_forbidden(Session& session) {
  if (!context_.config.listeners[session.actor().listener].has_dynamic_rules()) {
    return;
  }
  for (const auto& [whole, qos] : filters_of(session)) {
    const auto shared = mqtt::split_shared(whole);
    if (!authorizer_.may_subscribe(session.actor(), shared ? shared->filter : whole, whole)) {
      context_.warn([&, &filter = whole] {
        return fmt::format("client {} loses its subscription to {}: no rule allows it any more",
                           quote(session.client_id()), quote(filter));
      });
      unsubscribe(session, whole);
      refusals_.renew({.session = &session});
    }
  }
}

void SubscribeHandler::replace_all(Session& session, const std::map<std::string, mqtt::SubscriptionOptions>& wanted) {
  const std::map<std::string, mqtt::Qos> present = filters_of(session);
  for (const auto& [filter, qos] : present) {
    if (!wanted.contains(filter)) {
      unsubscribe(session, filter);
    }
  }
  for (const auto& [filter, options] : wanted) {
    const auto existing = present.find(filter);
    if (existing != present.end() && existing->second == options.qos) {
      continue;
    }
    context_.shared.subscriptions.force(existing == present.end() ? 1 : 0);
    put(session, filter, options);
    if (session.is_durable) {
      write_to_journal(session, filter, options, false);
    }
    refusals_.renew({.session = &session});
  }
}

void SubscribeHandler::put(Session& session, std::string_view filter, const mqtt::SubscriptionOptions& options) {
  if (mqtt::split_shared(filter)) {
    members_.join(session, filter, options);
  } else if (Subscriber* const existing = router_.find(session, filter)) {
    router_.change(*existing, options);
  } else {
    router_.add(session, filter, options);
  }
}

void SubscribeHandler::send_all_retained(Session& session) {
  // A replay that has begun has missed some changes, so one more may wait behind it.
  const Scans* const scans = session_table_.queues_of(session).scans.get();
  if (scans != nullptr && std::cmp_greater(scans->queue.size(), std::ranges::distance(session.subscriptions))) {
    return;
  }
  const BarrierId barrier_id = barriers_.expect(BarrierKind::synced, context_.everyone);
  for (const Subscription& subscription : session.subscriptions) {
    retained_replay_.add(session, TopicTree<Interest>::filter_of(*subscription.node), barrier_id);
  }
  waiters_.push_back({barrier_id, {}, session.id});
}

// Runs after the `synced` barrier. Every message published before the subscription is then marked as routed, so
// recovery cannot deliver one of them to it.
void SubscribeHandler::store_confirmed(Session& session, BarrierId barrier_id) {
  std::vector<UnstoredSubscription>& unstored = session_table_.queues_of(session).unstored;
  const auto end = std::ranges::upper_bound(unstored, barrier_id, {}, &UnstoredSubscription::barrier_id);
  for (auto it = unstored.begin(); it != end; ++it) {
    write_to_journal(session, it->filter, it->options, it->awaits_retained);
  }
  unstored.erase(unstored.begin(), end);
}

void SubscribeHandler::write_to_journal(const Session& session, std::string_view filter,
                                        const mqtt::SubscriptionOptions& options, bool awaits_retained) {
  journal_.write(record::Subscribe{session.stored_as, filter, options.qos, options.no_local,
                                   options.retain_as_published, options.identifier, awaits_retained});
}

void SubscribeHandler::release_subacks() {
  while (!waiters_.empty() && barriers_.is_confirmed(BarrierKind::synced, waiters_.front().barrier_id)) {
    const Waiter waiter = waiters_.pop_front();
    Session* const session = session_table_.find(waiter.session);
    if (session != nullptr) {
      store_confirmed(*session, waiter.barrier_id);
    }
    Connection* const connection = context_.connections.find(waiter.connection);
    if (connection != nullptr && connection->phase == Phase::connected) {
      const Buffer suback = transport_.mark_dirty(*connection).suback.take();
      transport_.output(*connection).append(suback.bytes());
      if (connection->session->is_durable) {
        transport_.hold_output_until_commit(*connection);
      }
      flow_control_.resume(*connection);
    }
    if (session != nullptr) {
      outbound_.pump(*session);
    }
  }
}

}  // namespace ternmq::broker
