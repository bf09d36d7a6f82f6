// Acts on SUBSCRIBE and UNSUBSCRIBE.
#pragma once
#include "broker/model/part.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

class SubscribeHandler : public Part {
 public:
  using Part::Part;

  [[nodiscard]] const mqtt::Violation* on_request(Connection& connection, mqtt::PacketType type,
                                                  const mqtt::Subscribe& request);
  // Sends each SUBACK whose filters every shard now knows.
  void release_subacks();
  void remove_all(Session& session);

  // For a bridge's session, whose filters come from the configuration.
  void replace_all(Session& session, const std::map<std::string, mqtt::SubscriptionOptions>& wanted);
  void send_all_retained(Session& session);

 private:
  struct Waiter {
    BarrierId ticket;
    ConnectionId connection;
    SessionId session;
  };

  mqtt::Reason subscribe(Connection& connection, mqtt::SubscriptionRequest request, BarrierId ticket);
  // Makes or replaces it, in memory.
  void put(Session& session, std::string_view filter, const mqtt::SubscriptionOptions& options);
  void store_known(Session& session, BarrierId ticket);
  void write_to_journal(const Session& session, std::string_view filter, const mqtt::SubscriptionOptions& options,
                        bool awaits_retained);
  mqtt::Reason unsubscribe(Session& session, std::string_view filter);
  mqtt::Reason refuse(const Connection& connection, std::string_view filter, mqtt::Reason reason, std::string_view why);

  RingQueue<Waiter> waiters_;
};

}  // namespace ternmq::broker
