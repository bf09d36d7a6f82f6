// The reference model: it hears what clients send and get and what the operator does, and fails the run on whatever no
// correct broker could have done. It uses none of the broker's code.
#pragma once
#include <deque>
#include <optional>

#include "system/event_log.hpp"
#include "system/rule_history.hpp"

namespace ternmq::simulation {

// A client has one connection at a time, and gives up none before its CONNACK: a late CONNECT could take over its
// successor. It joins one shared group at most, whose topics no other filter matches.
class Model {
 public:
  explicit Model(EventLog& event_log) : event_log_(event_log) {}

  Tick tick() { return ++now_; }
  std::size_t add_client(std::size_t identity);
  // Numbers it, and starts its payload with the number unless that is empty.
  Message& add_message(std::size_t client, Message message);

  void on_rules_changed(std::vector<Denial> denials) { rules_.propose(std::move(denials)); }
  void on_rules_in_force() { rules_.enforce_latest(tick()); }
  void on_storage_trouble() { troubled_at_ = tick(); }
  void on_stopping() { stopping_at_ = tick(); }
  void on_down();

  void on_connect(std::size_t client, ConnectionRecord connection);
  void on_connack(std::size_t client, bool has_session);
  void on_login_refused(std::size_t client);
  // The broker has answered something that was sent then.
  void on_answer(std::size_t client, Tick asked_at);
  void on_disconnect_sent(std::size_t client) { clients_[client].connection.sent_disconnect = true; }
  void on_closed_by_broker(std::size_t client);

  void on_publish(Message& message);
  // `reason` is empty for MQTT 3, which acknowledges a denied message too.
  void on_acknowledged(Message& message, std::optional<unsigned> reason);
  void on_subscribe(std::size_t client, const std::string& name, unsigned qos);
  void on_suback(std::size_t client, unsigned code, bool was_repeated);
  void on_unsubscribe(std::size_t client, const std::string& name);
  void on_unsuback(std::size_t client, const std::string& name);
  // Once for each QoS 2 exchange.
  void on_delivery(std::size_t client, const Delivery& delivery);

  // Describes a message that must be delivered and has not arrived. Empty if there is none.
  [[nodiscard]] std::string find_undelivered() const;
  // The same for one client, without what another member of its group may be holding.
  [[nodiscard]] std::string find_own_undelivered(std::size_t client) const {
    return find_undelivered(clients_[client], false);
  }
  void count_owed_deliveries();
  // The client has subscribed to the topic while nobody published, and has had time to get its value.
  void audit_retained(std::size_t client, std::string_view topic);

 private:
  struct Client {
    std::size_t identity = 0;
    Session* session = nullptr;
    ConnectionRecord connection;
    std::vector<ConnectionRecord> unchecked_connections;  // Those with a will, until the next CONNACK.
    std::vector<const Message*> published;
  };

  [[nodiscard]] bool may_be_denied(std::size_t client, Right right, std::string_view topic, Tick since) const {
    return rules_.may_have_denied(clients_[client].identity, right, topic, since);
  }
  [[nodiscard]] bool may_be_allowed(std::size_t client, Right right, std::string_view topic, Tick since) const {
    return rules_.may_have_allowed(clients_[client].identity, right, topic, since);
  }
  [[nodiscard]] bool has_fault_since(Tick then) const {
    return std::max({down_at_, stopping_at_, troubled_at_}) > then;
  }
  [[nodiscard]] bool may_refuse_will(std::size_t client) const;
  void check_will(const ConnectionRecord& connection) const;

  // In model_delivery.cpp.
  Message* identify(const Delivery& delivery);
  [[nodiscard]] static const Subscription* find_cause(const Session& session, const Delivery& delivery, Tick sent_at);
  void check_source(std::size_t client, const Message& message, const Delivery& delivery);
  void check_copies(Client& client, const Message& message, unsigned qos);
  void check_order(Session& session, const Message& message);
  void check_group(const ConnectionRecord& connection, Message& message, const std::string& group, unsigned qos);

  // In model_required.cpp.
  [[nodiscard]] std::string find_undelivered(const Client& client, bool counts_shared) const;
  [[nodiscard]] const Subscription* owed_through(const Session& session, const Message& message) const;
  [[nodiscard]] bool may_be_lost_in_group(const std::string& group, const Message& message) const;
  [[nodiscard]] bool is_owed_as_retained(const Session& session, const Message& message) const;
  void count_owed_delivery(const Session& session, const Subscription& through, const Message& message);

  // In model_retained.cpp.
  [[nodiscard]] static bool precedes(const Message& earlier, const Message& later);
  [[nodiscard]] const Message* find_replacement(const Message& message, Tick accepted_before) const;
  [[nodiscard]] bool is_last_value(const Message& message) const;
  void check_retained(Client& client, const Message& message, const Subscription* scanned_for);

  EventLog& event_log_;
  RuleHistory rules_;
  std::deque<Client> clients_;
  std::deque<Session> sessions_;
  std::deque<Message> messages_;
  std::map<std::string, std::vector<const Message*>, std::less<>> retained_;  // All that were sent, by topic.
  Tick now_ = 0;
  Tick down_at_ = 0;
  Tick stopping_at_ = 0;
  Tick troubled_at_ = 0;
};

}  // namespace ternmq::simulation
