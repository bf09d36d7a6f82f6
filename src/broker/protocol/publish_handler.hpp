// Handles a client's PUBLISH and PUBREL: checks the message, passes it to `Fanout`, and acknowledges it.
#pragma once
#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class AckQueue;
class Authorizer;
class BodyStaging;
class BridgeHooks;
class ClientEvents;
class Congestion;
class DropReporter;
class Fanout;
class FlowControl;
class JournalWriter;
class MemoryBudget;
class RetainedStore;
class Router;
class SessionTable;
class ShardChannel;
class Transport;
struct ShardContext;

struct Route;
enum class Service : std::uint8_t;

class PublishHandler : Pinned {
 public:
  PublishHandler(ShardContext& context, BridgeHooks& bridge_hooks, FlowControl& flow_control, JournalWriter& journal,
                 SessionTable& session_table, DropReporter& drops, MemoryBudget& memory_budget, BodyStaging& staging,
                 ShardChannel& channel, Authorizer& authorizer, Transport& transport, RetainedStore& retained,
                 Router& router, Fanout& fanout, AckQueue& ack_queue, ClientEvents& client_events,
                 Congestion& congestion)
      : context_(context),
        bridge_hooks_(bridge_hooks),
        flow_control_(flow_control),
        journal_(journal),
        session_table_(session_table),
        drops_(drops),
        memory_budget_(memory_budget),
        staging_(staging),
        channel_(channel),
        authorizer_(authorizer),
        transport_(transport),
        retained_(retained),
        router_(router),
        fanout_(fanout),
        ack_queue_(ack_queue),
        client_events_(client_events),
        congestion_(congestion) {}

  // Not an error: the packet stays in the input, and is handled again when its connection is released.
  static constexpr mqtt::Violation retry_later{};

  // It may take further packets from `rest`, which follows the frame.
  [[nodiscard]] const mqtt::Violation* on_publish(Connection& connection, const mqtt::Frame& frame, Bytes& rest);
  void on_pubrel(Connection& connection, mqtt::PacketId id);
  // For a PUBLISH that the broker itself has taken.
  void acknowledge_request(Connection& connection, mqtt::Qos qos, mqtt::PacketId id, mqtt::Reason reason);
  void on_shard_message(ShardIndex from, const msg::RoomReply& reply);

  // Whether the listener offers this message's QoS and retain flag.
  [[nodiscard]] const mqtt::Violation* check_offered(const Connection& connection, const mqtt::Publish& publish) const;

 private:
  // True if the body is now being written to the journal. The packet is handled again after that.
  [[nodiscard]] bool begin_staging(Connection& connection, const mqtt::Publish& publish, const mqtt::Frame& frame,
                                   const Route& route);
  [[nodiscard]] bool accept_burst(Connection& connection, const mqtt::Publish& first, const mqtt::Frame& frame,
                                  Bytes& rest, const Route& route);
  [[nodiscard]] const mqtt::Violation* resolve_alias(Connection& connection, mqtt::Publish& publish) const;
  [[nodiscard]] RetainedRoom check_retained_quota(Connection& connection, const mqtt::Publish& publish);
  [[nodiscard]] mqtt::Reason check_message(Connection& connection, const mqtt::Publish& publish, Route& route);
  BarrierId accept(Connection& connection, const mqtt::Publish& publish, const mqtt::Frame& frame, Route& route);
  [[nodiscard]] const mqtt::Violation* on_publish_qos12(Connection& connection, const mqtt::Publish& publish,
                                                        const mqtt::Frame& frame, Route& route, RetainedRoom room);
  [[nodiscard]] mqtt::Qos routed_qos(const mqtt::Publish& publish, const Route& route) const;
  [[nodiscard]] BarrierId retain_birth_certificate(const MessageView& birth);
  [[nodiscard]] bool is_stored(const mqtt::Publish& publish, const Route& route) const;
  [[nodiscard]] AckDependency await_pubrel(Session& session, mqtt::PacketId id);
  [[nodiscard]] AckDependency once_durable(const Session& session);
  void on_request(Connection& connection, const mqtt::Publish& publish, Service service);
  void acknowledge_unrouted(Connection& connection, const mqtt::Publish& publish);

  ShardContext& context_;
  BridgeHooks& bridge_hooks_;
  FlowControl& flow_control_;
  JournalWriter& journal_;
  SessionTable& session_table_;
  DropReporter& drops_;
  MemoryBudget& memory_budget_;
  BodyStaging& staging_;
  ShardChannel& channel_;
  Authorizer& authorizer_;
  Transport& transport_;
  RetainedStore& retained_;
  Router& router_;
  Fanout& fanout_;
  AckQueue& ack_queue_;
  ClientEvents& client_events_;
  Congestion& congestion_;
  std::string mounted_topic_;
};

}  // namespace ternmq::broker
