// Acts on SUBSCRIBE and UNSUBSCRIBE.
#pragma once
#include "base/pinned.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

class Authorizer;
class Barriers;
class FlowControl;
class JournalWriter;
class MemoryBudget;
class Outbound;
class Refusals;
class RetainedReplay;
class Router;
class SessionTable;
class SharedMembers;
class Transport;
struct ShardContext;

class SubscribeHandler : Pinned {
 public:
  SubscribeHandler(ShardContext& context, FlowControl& flow_control, JournalWriter& journal,
                   SessionTable& session_table, MemoryBudget& memory_budget, Barriers& barriers, Authorizer& authorizer,
                   Transport& transport, Router& router, SharedMembers& members, Outbound& outbound, Refusals& refusals,
                   RetainedReplay& retained_replay)
      : context_(context),
        flow_control_(flow_control),
        journal_(journal),
        session_table_(session_table),
        memory_budget_(memory_budget),
        barriers_(barriers),
        authorizer_(authorizer),
        transport_(transport),
        router_(router),
        members_(members),
        outbound_(outbound),
        refusals_(refusals),
        retained_replay_(retained_replay) {}

  [[nodiscard]] const mqtt::Violation* on_request(Connection& connection, mqtt::PacketType type,
                                                  const mqtt::Subscribe& request);
  // Sends each SUBACK whose filters every shard now knows.
  void release_subacks();
  void remove_all(Session& session);
  // Dynamic security usually lets a client receive all that it has subscribed to, so its subscriptions are checked
  // again.
  void remove_forbidden(Session& session);

  // For a bridge's session, whose filters come from the configuration.
  void replace_all(Session& session, const std::map<std::string, mqtt::SubscriptionOptions>& wanted);
  void send_all_retained(Session& session);

 private:
  struct Waiter {
    BarrierId barrier_id;
    ConnectionId connection;
    SessionId session;
  };

  mqtt::Reason subscribe(Connection& connection, mqtt::SubscriptionRequest request, BarrierId barrier_id);
  // Adds or replaces the subscription, in memory only.
  void put(Session& session, std::string_view filter, const mqtt::SubscriptionOptions& options);
  void store_confirmed(Session& session, BarrierId barrier_id);
  void write_to_journal(const Session& session, std::string_view filter, const mqtt::SubscriptionOptions& options,
                        bool awaits_retained);
  mqtt::Reason unsubscribe(const Connection& connection, std::string_view filter);
  mqtt::Reason unsubscribe(Session& session, std::string_view filter);
  mqtt::Reason refuse(const Connection& connection, std::string_view filter, mqtt::Reason reason, std::string_view why);

  ShardContext& context_;
  FlowControl& flow_control_;
  JournalWriter& journal_;
  SessionTable& session_table_;
  MemoryBudget& memory_budget_;
  Barriers& barriers_;
  Authorizer& authorizer_;
  Transport& transport_;
  Router& router_;
  SharedMembers& members_;
  Outbound& outbound_;
  Refusals& refusals_;
  RetainedReplay& retained_replay_;
  RingQueue<Waiter> waiters_;
};

}  // namespace ternmq::broker
