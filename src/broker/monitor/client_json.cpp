#include "broker/monitor/client_json.hpp"

#include <nlohmann/json.hpp>
#include "base/text.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

constexpr std::size_t filters_shown_max = 1000;
constexpr std::size_t messages_shown_max = 20;
constexpr std::size_t topic_bytes_shown_max = 256;

Json filter_rows(const Session& session) {
  Json rows = Json::array();
  const auto add = [&](std::string_view filter, const mqtt::SubscriptionOptions& options) {
    rows.push_back(Json{{"filter", filter.substr(0, topic_bytes_shown_max)}, {"qos", static_cast<int>(options.qos)}});
  };
  for (std::size_t i = 0; i < std::min(session.subscriptions.size(), filters_shown_max); ++i) {
    const Subscription& subscription = session.subscriptions[i];
    add(TopicTree<Interest>::filter_of(*subscription.node), subscription.subscriber().options);
  }
  if (session.memberships != nullptr) {
    for (auto it = session.memberships->begin(); it != session.memberships->end() && rows.size() < filters_shown_max;
         ++it) {
      add(it->first, it->second->options);
    }
  }
  return rows;
}

void add_messages(RingQueue<Delivery>& queue, std::string_view state, Json& rows) {
  for (std::size_t i = 0; i < queue.size() && rows.size() < messages_shown_max; ++i) {
    if (queue[i].message) {
      const MessageView message = queue[i].message.view();
      rows.push_back(Json{{"topic", message.topic.substr(0, topic_bytes_shown_max)},
                          {"qos", static_cast<int>(queue[i].qos)},
                          {"bytes", message.payload.size()},
                          {"state", state}});
    }
  }
}

}  // namespace

Json client_identity(const Session& session, const ShardContext& context) {
  const Actor actor = session.actor();
  Json json;
  json["client_id"] = actor.client_id;
  json["identity"] = actor.identity;
  json["role"] =
      context.is_bridge_listener(actor.listener) ? "bridge" : config::role_names[std::to_underlying(actor.role)];
  json["port"] = context.config.listeners[actor.listener].port;
  if (const Connection* const connection = session.connection) {
    json["address"] = to_string(connection->remote);
    json["mqtt"] = mqtt::name(connection->peer.version);
    json["tls"] = context.listener_of(*connection).transport == config::Transport::tls;
    json["since"] = to_iso_second(connection->since_s);
  }
  return json;
}

Json client_summary(const Session& session, const ShardContext& context) {
  const Queues* const queues = session.queues.get();
  Json json = client_identity(session, context);
  json["connected"] = session.connection != nullptr;
  json["subscriptions"] = session.subscriptions.size() + (session.memberships ? session.memberships->size() : 0);
  json["queued"] = session.waiting().count;
  json["queued_bytes"] = session.waiting().payload_bytes;
  json["in_flight"] = queues != nullptr ? queues->in_flight.size() : 0;
  return json;
}

Json client_detail(const Session& session, const ShardContext& context) {
  Json json = client_summary(session, context);
  json["stored"] = session.is_durable;
  if (session.connection != nullptr) {
    json["keep_alive_s"] = session.connection->keep_alive_s;
    json["held"] = session.connection->holds != 0;
  } else if (session.ends_at != never) {
    json["expires_in_s"] = (session.ends_at - context.now.run) / std::chrono::seconds{1};
  }
  if (session.will != nullptr) {
    json["will_topic"] = session.will->message.view().topic;
  }
  Json messages = Json::array();
  if (session.queues != nullptr) {
    add_messages(session.queues->in_flight, "in flight", messages);
    add_messages(session.queues->backlog.queue, "queued", messages);
  }
  json["filters"] = filter_rows(session);
  json["messages"] = std::move(messages);
  return json;
}

}  // namespace ternmq::broker
