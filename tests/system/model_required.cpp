// Which messages must be delivered. Such a message is "owed" to its subscriber.
#include "system/model.hpp"

namespace ternmq::simulation {

// Null if the message is not owed. Through a shared subscription, it is owed to any member of the group.
const Subscription* Model::owed_through(const Session& session, const Message& message) const {
  if (message.accepted_at == not_yet || message.payload.empty() || (message.qos == 0 && !message.meets_no_fault)) {
    return nullptr;
  }
  const Tick since = message.sent.front();
  const auto found = std::ranges::find_if(session.subscriptions, [&](const Subscription& it) {
    return it.has_held_since(since) && (it.qos != 0 || message.meets_no_fault) && matches(it.filter, message.topic);
  });
  const bool is_unanswered = message.is_will || message.meets_no_fault;
  if (found == session.subscriptions.end() || may_be_denied(session.client, Right::receive, message.topic, since) ||
      (is_unanswered && may_be_denied(message.client, Right::publish, message.topic, since)) ||
      (found->is_shared() && may_be_lost_in_group(found->name, message))) {
    return nullptr;
  }
  return &*found;
}

// It may be lost with a member that lost access to it, or whose session ended in a QoS 2 exchange: v5 [MQTT-4.8.2-5].
bool Model::may_be_lost_in_group(const std::string& group, const Message& message) const {
  const Tick since = message.sent.front();
  return std::ranges::any_of(sessions_, [&](const Session& member) {
    return member.ended_at > since && std::ranges::any_of(member.subscriptions, [&](const Subscription& it) {
             const unsigned qos = std::min(it.qos, message.qos);
             return it.name == group && it.gone_at > since &&
                    (qos == 0 || (qos == 2 && member.ended_at != not_yet) ||
                     may_be_denied(member.client, Right::receive, message.topic, since));
           });
  });
}

// Live or from the store, whenever the subscription was made.
bool Model::is_owed_as_retained(const Session& session, const Message& message) const {
  const auto asks_for_it = [&](const Subscription& it) {
    return it.has_held_since(now_) && it.qos != 0 && !it.is_shared() && matches(it.filter, message.topic) &&
           !may_be_denied(session.client, Right::receive, message.topic, it.asked_at);
  };
  return message.retain && message.qos != 0 && !message.payload.empty() && is_last_value(message) &&
         std::ranges::any_of(session.subscriptions, asks_for_it);
}

std::string Model::find_undelivered(const Client& client, bool counts_shared) const {
  for (const Message& message : messages_) {
    if (client.session == nullptr || client.session->got.contains(message.number)) {
      continue;
    }
    const Subscription* const through = owed_through(*client.session, message);
    if (through != nullptr ? !message.by_group.contains(through->name) && (counts_shared || !through->is_shared())
                           : is_owed_as_retained(*client.session, message)) {
      return fmt::format("client {} lacks message {} on {}, which it is owed {}", client.session->client,
                         message.number, message.topic,
                         through != nullptr ? "through " + through->name : "as a retained value");
    }
  }
  return {};
}

std::string Model::find_undelivered() const {
  for (const Client& client : clients_) {
    if (std::string undelivered = find_undelivered(client, true); !undelivered.empty()) {
      return undelivered;
    }
  }
  return {};
}

void Model::count_owed_deliveries() {
  for (const Client& client : clients_) {
    if (client.session == nullptr) {
      continue;
    }
    const Session& session = *client.session;
    for (const Message& message : messages_) {
      const auto wants_it = [&](const Subscription& it) {
        return it.has_held_since(message.sent.front()) && matches(it.filter, message.topic);
      };
      if (const Subscription* const through = owed_through(session, message)) {
        count_owed_delivery(session, *through, message);
      } else if (is_owed_as_retained(session, message)) {
        event_log_.count("owed retained value delivered");
      } else if (message.accepted_at != not_yet && std::ranges::any_of(session.subscriptions, wants_it) &&
                 !may_be_allowed(session.client, Right::receive, message.topic, message.sent.front())) {
        event_log_.count("delivery withheld by a rule");
      }
    }
  }
}

void Model::count_owed_delivery(const Session& session, const Subscription& through, const Message& message) {
  constexpr std::array<CoveragePoint, 3> by_qos{"owed QoS 0 delivered", "owed QoS 1 delivered", "owed QoS 2 delivered"};
  event_log_.count(by_qos[std::min(through.qos, message.qos)]);
  if (through.is_shared()) {
    event_log_.count("owed shared message delivered");
    return;
  }
  event_log_.count("owed will delivered", message.is_will ? 1 : 0);
  event_log_.count("owed message delivered by a wildcard", through.filter != message.topic ? 1 : 0);
  const bool has_waited = message.accepted_at < down_at_ && session.got.at(message.number).connection > down_at_;
  event_log_.count("owed message delivered after a restart", has_waited ? 1 : 0);
}

}  // namespace ternmq::simulation
