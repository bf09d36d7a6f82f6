// Whether a message may arrive: its source, the subscription, the rules, its copies and its order.
#include <charconv>
#include <utility>

#include "system/model.hpp"

namespace ternmq::simulation {

Message* Model::identify(const Delivery& delivery) {
  std::size_t number = messages_.size();
  std::from_chars(delivery.payload.begin(), delivery.payload.end(), number);
  const bool is_known = number < messages_.size() && messages_[number].topic == delivery.topic &&
                        messages_[number].payload == delivery.payload;
  return is_known ? &messages_[number] : nullptr;
}

// The oldest subscription that can explain it.
const Subscription* Model::find_cause(const Session& session, const Delivery& delivery, Tick sent_at) {
  const auto found = std::ranges::find_if(session.subscriptions, [&](const Subscription& it) {
    return it.gone_at > sent_at && it.qos >= delivery.qos && !(it.is_shared() && delivery.retain) &&
           matches(it.filter, delivery.topic);
  });
  return found != session.subscriptions.end() ? &*found : nullptr;
}

void Model::on_delivery(std::size_t client, const Delivery& delivery) {
  Client& receiver = clients_[client];
  Session& session = *receiver.session;
  Message* const message = identify(delivery);
  const Tick sent_at = message != nullptr ? message->not_before : 0;
  const Subscription* const cause = find_cause(session, delivery, sent_at);
  if (cause == nullptr) {
    event_log_.fail("client {} got {} at QoS {} without such a subscription", client, delivery.topic, delivery.qos);
    return;
  }
  if (!may_be_allowed(client, Right::receive, delivery.topic, std::max(sent_at, receiver.connection.written_after))) {
    event_log_.fail("client {} got {}, which it is denied", client, delivery.topic);
  }
  if (message == nullptr) {  // Deletions cannot be told apart.
    const auto values = retained_.find(delivery.topic);
    if (!delivery.payload.empty() || delivery.retain || values == retained_.end() ||
        std::ranges::none_of(values->second, [](const Message* it) { return it->payload.empty(); })) {
      event_log_.fail("client {} got a message on {} that nobody published", client, delivery.topic);
    }
    return;
  }
  message->first_seen_at = std::min(message->first_seen_at, tick());
  check_source(client, *message, delivery);
  const bool is_first = session.got.try_emplace(message->number).second;
  if (message->retain && !cause->is_shared()) {
    check_retained(receiver, *message, delivery.retain ? cause : nullptr);
  }
  if (delivery.retain) {
    return;
  }
  check_copies(receiver, *message, delivery.qos);
  if (cause->is_shared()) {
    check_group(receiver.connection, *message, cause->name, delivery.qos);
  } else if (is_first && !message->is_will) {
    check_order(session, *message);
  }
}

void Model::check_source(std::size_t client, const Message& message, const Delivery& delivery) {
  const auto complain = [&](std::string_view why) {
    event_log_.fail("client {} got message {} on {}, {}", client, message.number, message.topic, why);
  };
  const auto is_downgraded = [&](const Subscription& it) {
    return it.has_held_since(message.sent.front()) && std::min(it.qos, message.qos) > delivery.qos && !it.is_shared() &&
           matches(it.filter, message.topic);
  };
  if (message.is_refused) {
    complain("which was refused");
  } else if (!may_be_allowed(message.client, Right::publish, message.topic, message.not_before)) {
    complain("which its publisher is denied");
  } else if (message.is_withdrawn && down_at_ < message.sent.front()) {  // A crash can undo the withdrawal.
    complain("a will that was withdrawn");
  } else if (delivery.qos > message.qos || (delivery.retain && !message.retain)) {
    complain("with flags that it never had");
  } else if (!delivery.retain && std::ranges::any_of(clients_[client].session->subscriptions, is_downgraded)) {
    complain("at too low a QoS");
  }
}

void Model::check_copies(Client& client, const Message& message, unsigned qos) {
  Session::Copies& copies = client.session->got[message.number];
  if (std::exchange(copies.connection, client.connection.opened_at) != client.connection.opened_at) {
    copies.on_that_connection = 0;
  }
  if (++copies.on_that_connection > message.sent.size()) {
    event_log_.fail("client {} got message {} more often than it was sent", client.session->client, message.number);
  }
  if (qos == 2 && std::exchange(copies.came_exactly_once, true)) {
    event_log_.fail("client {} got message {} twice at QoS 2", client.session->client, message.number);
  }
}

// First arrivals must follow the order of the publisher's sendings, repeats included, and skip nothing that is owed.
void Model::check_order(Session& session, const Message& message) {
  Tick& last_sending = session.last_sending[message.client];
  const auto sending = std::ranges::upper_bound(message.sent, last_sending);
  if (sending == message.sent.end()) {
    event_log_.fail("client {} got message {} after a later one of its publisher", session.client, message.number);
    return;
  }
  last_sending = *sending;
  for (const Message* const earlier : clients_[message.client].published) {
    if (earlier->sent.back() < message.sent.front() && !session.got.contains(earlier->number)) {
      if (const Subscription* const through = owed_through(session, *earlier);
          through != nullptr && !through->is_shared()) {
        event_log_.fail("client {} got message {}, but not {} before it", session.client, message.number,
                        earlier->number);
      }
    }
  }
}

// What went to a clean session need not have been on disk, so its publisher's repeat after a crash is a new message.
void Model::check_group(const ConnectionRecord& connection, Message& message, const std::string& group, unsigned qos) {
  Message::GroupDelivery& group_delivery = message.by_group[group];
  if (qos != 2) {
    return;
  }
  if (group_delivery.exactly_once_on != not_yet &&
      (group_delivery.is_persistent || down_at_ < group_delivery.exactly_once_on)) {
    event_log_.fail("the group {} got message {} twice at QoS 2", group, message.number);
  }
  group_delivery = {connection.dialed_at, connection.is_persistent};
}

}  // namespace ternmq::simulation
