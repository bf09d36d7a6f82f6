#include "broker/delivery/shared_members.hpp"

#include <algorithm>

#include "broker/auth/authorizer.hpp"
#include "broker/delivery/outbound.hpp"
#include "broker/delivery/shared_groups.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

// Limits how many messages a stuck member can withhold from the others.
constexpr std::uint32_t member_window_max = 256;

Delivery make_delivery(Membership& membership, MessageRef message, std::uint32_t order, record::EntryId entry) {
  const mqtt::SubscriptionOptions& options = membership.options;
  const MessageMeta meta = message.meta();
  return {.message = std::move(message),
          .membership = &membership,
          .entry = entry,
          .only_id = options.identifier,
          .group_order = order,
          .qos = std::min(meta.qos, options.qos),
          .retain = meta.retain && options.retain_as_published,
          .is_group_entry = entry != 0};
}

}  // namespace

Membership* SharedMembers::find(const Session& session, std::string_view name) {
  if (session.memberships == nullptr) {
    return nullptr;
  }
  const auto found = session.memberships->find(name);
  return found == session.memberships->end() ? nullptr : found->second;
}

void SharedMembers::join(Session& session, std::string_view name, const mqtt::SubscriptionOptions& options) {
  Membership* membership = find(session, name);
  if (membership == nullptr) {
    membership = &memberships_.create();
    context_.counters.shared_subscriptions += 1;
    membership->session = &session;
    membership->name = name;
    membership->home = context_.shared.home_of(name);
    if (session.memberships == nullptr) {
      session.memberships = std::make_unique<Memberships>();
    }
    session.memberships->emplace(membership->name, membership);
  }
  membership->options = options;
  announce(*membership);
}

void SharedMembers::leave(Membership& membership) {
  std::exchange(membership.session, nullptr)->memberships->erase(membership.name);
  context_.counters.shared_subscriptions -= 1;
  channel_.send(membership.home, msg::GroupLeave{membership.id});
}

void SharedMembers::announce(const Session& session) {
  if (session.memberships != nullptr) {
    for (const auto& [name, membership] : *session.memberships) {
      announce(*membership);
    }
  }
}

void SharedMembers::announce(const Membership& membership) {
  const Session& session = *membership.session;
  std::uint32_t window = 0;
  if (session.connection != nullptr) {
    const bool is_acknowledged = membership.options.qos != mqtt::Qos::at_most_once;
    window = std::min<std::uint32_t>(member_window_max, is_acknowledged ? session.connection->send_window : UINT16_MAX);
  }
  const bool is_queued = membership.options.qos != mqtt::Qos::at_most_once || context_.config.server.queue_qos0;
  using Details = msg::GroupJoin::Details;
  auto details = std::make_unique<Details>(Details{membership.name, session.name.principal(),
                                                   std::string(session.client_id()), session.is_durable && is_queued});
  channel_.send(membership.home, msg::GroupJoin{membership.id, window, std::move(details)});
}

void SharedMembers::give_back(Session& session) {
  if (session.memberships == nullptr) {
    return;
  }
  announce(session);
  Queues& queues = session_table_.queues_of(session);
  Outbound::remove_in_flight_if(queues, [&](Delivery& delivery) {
    // A QoS 2 exchange must end with the client that it began with: v5 [MQTT-4.8.2-4].
    const bool goes_back = delivery.membership != nullptr && delivery.qos != mqtt::Qos::exactly_once;
    if (delivery.membership != nullptr) {
      report(delivery, goes_back);
    }
    return goes_back;
  });
  queues.backlog.remove_if([&](Delivery& delivery) {
    const bool goes_back = delivery.membership != nullptr;
    if (goes_back) {
      report(delivery, true);
    }
    return goes_back;
  });
}

void SharedMembers::report(Delivery& delivery, bool gives_back) {
  Membership& membership = *std::exchange(delivery.membership, nullptr);
  const record::EntryId entry = std::exchange(delivery.is_group_entry, false) ? std::exchange(delivery.entry, 0) : 0;
  if (gives_back) {
    channel_.send(membership.home, msg::GroupSettled{membership.id, delivery.message.for_another_shard(),
                                                     delivery.group_order, entry, membership.name});
  } else {
    if (entry != 0) {
      journal_.write(record::Dequeue{membership.group_stored_as, entry});
    }
    if (membership.home != context_.self || !groups_.settle_at_once(membership.id)) {
      channel_.send(membership.home, msg::GroupSettled{.membership = membership.id});
    }
  }
  --membership.unsettled;
  destroy_if_done(membership);
}

std::optional<mqtt::Qos> SharedMembers::qos_if_ready(MembershipId id, const MessageView& message) {
  const Membership& membership = *memberships_.find(id);
  const mqtt::Qos qos = std::min(message.meta.qos, membership.options.qos);
  Session* const session = membership.session;
  const bool is_ready = session != nullptr && outbound_.can_start(*session, qos) &&
                        authorizer_.may_receive(session->actor(), message.topic);
  return is_ready ? std::optional(qos) : std::nullopt;
}

void SharedMembers::send_now(MembershipId id, mqtt::Qos qos, Publication& publication, std::uint32_t order) {
  Membership& membership = *memberships_.find(id);
  const mqtt::SubscriptionOptions& options = membership.options;
  if (qos == mqtt::Qos::at_most_once) {
    outbound_.deliver(publication, {.session = membership.session, .retain_as_published = options.retain_as_published},
                      {&options.identifier, options.identifier != 0 ? 1U : 0U});
  } else {
    ++membership.unsettled;
    outbound_.start(*membership.session, make_delivery(membership, publication.keep(context_.pool), order, 0));
  }
}

void SharedMembers::on_shard_message(ShardIndex /*from*/, msg::GroupDelivery& offer) {
  // It exists until the group's home sends `GroupLeft`.
  Membership& membership = *memberships_.find(offer.membership);
  Delivery delivery = make_delivery(membership, std::move(offer.message), offer.order, offer.entry.entry);
  membership.group_stored_as = offer.entry.owner;
  ++membership.unsettled;
  Session* const session = membership.session;
  // The session may have left, gone offline or changed its principal since the group's home chose it.
  if (session == nullptr || session->connection == nullptr ||
      !authorizer_.may_receive(session->actor(), delivery.message.view().topic)) {
    report(delivery, true);
    return;
  }
  Queues& queues = session_table_.queues_of(*session);
  // It is queued ahead of the messages on disk, so it is one more that the retained scan must wait for.
  if (queues.scans != nullptr && queues.scans->queued_before > queues.backlog.queue.size()) {
    ++queues.scans->queued_before;
  }
  queues.backlog.push(std::move(delivery));
  outbound_.pump(*session);
}

void SharedMembers::on_shard_message(ShardIndex /*from*/, const msg::GroupLeft& left) {
  Membership& membership = *memberships_.find(left.membership);
  membership.home_knows_it_left = true;
  destroy_if_done(membership);
}

Session* SharedMembers::session_of(const msg::GroupOverrun& overrun) {
  return memberships_.find(overrun.membership)->session;
}

void SharedMembers::destroy_if_done(const Membership& membership) {
  if (membership.home_knows_it_left && membership.unsettled == 0) {
    memberships_.destroy(membership.id);
  }
}

}  // namespace ternmq::broker
