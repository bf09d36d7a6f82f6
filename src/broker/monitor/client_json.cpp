#include "broker/monitor/client_json.hpp"

#include "base/text.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

constexpr std::size_t filters_shown_max = 1000;
constexpr std::size_t messages_shown_max = 20;
constexpr std::size_t topic_bytes_shown_max = 256;

std::vector<std::string> filter_rows(const Session& session) {
  std::vector<std::string> rows;
  const auto add = [&](std::string_view filter, const mqtt::SubscriptionOptions& options) {
    rows.push_back(JsonObject()
                       .text("filter", filter.substr(0, topic_bytes_shown_max))
                       .plain("qos", static_cast<int>(options.qos))
                       .str());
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

void add_messages(RingQueue<Delivery>& queue, std::string_view state, std::vector<std::string>& rows) {
  for (std::size_t i = 0; i < queue.size() && rows.size() < messages_shown_max; ++i) {
    if (queue[i].message) {
      const MessageView message = queue[i].message.view();
      JsonObject row;
      row.text("topic", message.topic.substr(0, topic_bytes_shown_max)).plain("qos", static_cast<int>(queue[i].qos));
      rows.push_back(row.plain("bytes", message.payload.size()).text("state", state).str());
    }
  }
}

}  // namespace

JsonObject client_identity(const Session& session, const ShardContext& context) {
  const Actor actor = session.actor();
  JsonObject json;
  json.text("client_id", actor.client_id).text("identity", actor.identity);
  json.text("role",
            context.is_bridge_listener(actor.listener) ? "bridge" : config::role_names[std::to_underlying(actor.role)]);
  json.plain("port", context.config.listeners[actor.listener].port);
  if (const Connection* const connection = session.connection) {
    json.text("address", to_string(connection->remote)).text("mqtt", mqtt::name(connection->peer.version));
    json.plain("tls", context.listener_of(*connection).transport == config::Transport::tls);
    json.text("since", to_iso_second(connection->since_s));
  }
  return json;
}

JsonObject client_summary(const Session& session, const ShardContext& context) {
  const Queues* const queues = session.queues.get();
  JsonObject json = client_identity(session, context);
  json.plain("connected", session.connection != nullptr);
  json.plain("subscriptions", session.subscriptions.size() + (session.memberships ? session.memberships->size() : 0));
  json.plain("queued", session.waiting().count);
  json.plain("queued_bytes", session.waiting().payload_bytes);
  json.plain("in_flight", queues != nullptr ? queues->in_flight.size() : 0);
  return json;
}

JsonObject client_detail(const Session& session, const ShardContext& context) {
  JsonObject json = client_summary(session, context);
  json.plain("stored", session.is_durable);
  if (session.connection != nullptr) {
    json.plain("keep_alive_s", session.connection->keep_alive_s).plain("held", session.connection->holds != 0);
  } else if (session.ends_at != never) {
    json.plain("expires_in_s", (session.ends_at - context.now.run) / std::chrono::seconds{1});
  }
  if (session.will != nullptr) {
    json.text("will_topic", session.will->message.view().topic);
  }
  std::vector<std::string> messages;
  if (session.queues != nullptr) {
    add_messages(session.queues->in_flight, "in flight", messages);
    add_messages(session.queues->backlog.queue, "queued", messages);
  }
  return json.list("filters", filter_rows(session)).list("messages", messages);
}

}  // namespace ternmq::broker
