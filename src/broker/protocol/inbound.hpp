// Cuts a connection's plaintext into packets and acts on them, as far as back-pressure allows.
#pragma once
#include <vector>

#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class Authorizer;
class Barriers;
class BodyStaging;
class ClientEvents;
class ConnectHandler;
class Disconnector;
class DropReporter;
class Fanout;
class FlowControl;
class Holds;
class JournalWriter;
class MemoryBudget;
class Outbound;
class BridgeHooks;
class RateLimiter;
class RetainedStore;
class Router;
class SessionTable;
class ShardChannel;
class SubscribeHandler;
class Transport;
struct ShardContext;

struct Route;
enum class Service : std::uint8_t;

class Inbound : Pinned {
 public:
  Inbound(ShardContext& context, BridgeHooks& bridge_hooks, FlowControl& flow_control, JournalWriter& journal,
          SessionTable& session_table, DropReporter& drops, MemoryBudget& memory_budget, BodyStaging& staging,
          Barriers& barriers, ShardChannel& channel, Authorizer& authorizer, Transport& transport,
          RetainedStore& retained, Router& router, Fanout& fanout, Holds& holds, Outbound& outbound,
          ClientEvents& client_events, ConnectHandler& connect_handler, Disconnector& disconnector,
          RateLimiter& rate_limiter, SubscribeHandler& subscribe_handler)
      : context_(context),
        bridge_hooks_(bridge_hooks),
        flow_control_(flow_control),
        journal_(journal),
        session_table_(session_table),
        drops_(drops),
        memory_budget_(memory_budget),
        staging_(staging),
        barriers_(barriers),
        channel_(channel),
        authorizer_(authorizer),
        transport_(transport),
        retained_(retained),
        router_(router),
        fanout_(fanout),
        holds_(holds),
        outbound_(outbound),
        client_events_(client_events),
        connect_handler_(connect_handler),
        disconnector_(disconnector),
        rate_limiter_(rate_limiter),
        subscribe_handler_(subscribe_handler) {}

  // Handles what is waiting in the connection's buffers, then `fresh`. Keeps what cannot be handled yet.
  void receive(Connection& connection, Bytes fresh);
  // Handles all that has arrived, held or not, because the connection is about to end.
  void drain(Connection& connection);

  void on_shard_message(ShardIndex from, const msg::FeedsSlowDisk& feeds);
  void on_shard_message(ShardIndex from, const msg::RoomReply& reply);

  void run_resumed();
  [[nodiscard]] bool has_work() const;

  void release_acknowledgements();

  // Whether the listener offers this message's QoS and retain flag.
  [[nodiscard]] const mqtt::Violation* check_offered(const Connection& connection, const mqtt::Publish& publish) const;

 private:
  struct Waiter {
    AckDependency condition;
    ConnectionId connection;
  };

  void make_room_for_packet(Buffer& input, std::size_t fresh_bytes) const;
  std::size_t consume(Connection& connection, Bytes bytes, bool is_stash);
  std::size_t consume_connect(Connection& connection, Bytes bytes);
  // These may take further packets from `rest`, which follows the frame.
  [[nodiscard]] const mqtt::Violation* handle(Connection& connection, const mqtt::Frame& frame, Bytes& rest);
  [[nodiscard]] const mqtt::Violation* handle_paced(Connection& connection, const mqtt::Frame& frame, Bytes& rest);
  [[nodiscard]] const mqtt::Violation* on_publish(Connection& connection, const mqtt::Frame& frame, Bytes& rest);
  // Whether the packet must come again, once its body is in the journal.
  [[nodiscard]] bool stages(Connection& connection, const mqtt::Publish& publish, const mqtt::Frame& frame,
                            const Route& route);
  [[nodiscard]] bool accept_burst(Connection& connection, const mqtt::Publish& first, const mqtt::Frame& frame,
                                  Bytes& rest, const Route& route);
  [[nodiscard]] const mqtt::Violation* resolve_alias(Connection& connection, mqtt::Publish& publish) const;
  [[nodiscard]] RetainedRoom seek_room(Connection& connection, const mqtt::Publish& publish);
  [[nodiscard]] mqtt::Reason judge(Connection& connection, const mqtt::Publish& publish, Route& route);
  BarrierId accept(Connection& connection, const mqtt::Publish& publish, const mqtt::Frame& frame, Route& route);
  [[nodiscard]] const mqtt::Violation* on_publish_qos12(Connection& connection, const mqtt::Publish& publish,
                                                        const mqtt::Frame& frame, Route& route, RetainedRoom room);
  [[nodiscard]] bool is_stored(const mqtt::Publish& publish, const Route& route) const;
  [[nodiscard]] AckDependency await_pubrel(Session& session, mqtt::PacketId id);
  [[nodiscard]] AckDependency once_durable(const Session& session);
  [[nodiscard]] bool is_met(AckDependency condition) const;
  [[nodiscard]] bool is_light(const Connection& connection, const MessageView& message, std::uint64_t records);
  void hold_if_congested(Connection& connection, bool adds_to_disk);
  void release_all(std::vector<ConnectionId>& held);
  void on_pubrel(Connection& connection, mqtt::PacketId id);
  void on_request(Connection& connection, const mqtt::Publish& publish, Service service);
  void acknowledge_unrouted(Connection& connection, const mqtt::Publish& publish);
  void acknowledge(Connection& connection, mqtt::Acknowledgement packet, AckDependency waits_for);

  ShardContext& context_;
  BridgeHooks& bridge_hooks_;
  FlowControl& flow_control_;
  JournalWriter& journal_;
  SessionTable& session_table_;
  DropReporter& drops_;
  MemoryBudget& memory_budget_;
  BodyStaging& staging_;
  Barriers& barriers_;
  ShardChannel& channel_;
  Authorizer& authorizer_;
  Transport& transport_;
  RetainedStore& retained_;
  Router& router_;
  Fanout& fanout_;
  Holds& holds_;
  Outbound& outbound_;
  ClientEvents& client_events_;
  ConnectHandler& connect_handler_;
  Disconnector& disconnector_;
  RateLimiter& rate_limiter_;
  SubscribeHandler& subscribe_handler_;
  RingQueue<Waiter> waiters_;
  std::vector<ConnectionId> held_by_channel_;
  std::vector<ConnectionId> held_by_disk_;
  std::uint64_t spared_bytes_ = 0;
};

}  // namespace ternmq::broker
