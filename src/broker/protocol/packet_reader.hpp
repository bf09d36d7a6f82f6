// Cuts a connection's plaintext into packets and hands each to its handler, as far as back-pressure allows.
#pragma once
#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class BodyStaging;
class BridgeHooks;
class ConnectHandler;
class Disconnector;
class FlowControl;
class Holds;
class MemoryBudget;
class Outbound;
class PublishHandler;
class RateLimiter;
class SubscribeHandler;
class Transport;
struct ShardContext;

class PacketReader : Pinned {
 public:
  PacketReader(ShardContext& context, BridgeHooks& bridge_hooks, FlowControl& flow_control, MemoryBudget& memory_budget,
               BodyStaging& staging, Transport& transport, Holds& holds, Outbound& outbound,
               ConnectHandler& connect_handler, Disconnector& disconnector, PublishHandler& publish_handler,
               RateLimiter& rate_limiter, SubscribeHandler& subscribe_handler)
      : context_(context),
        bridge_hooks_(bridge_hooks),
        flow_control_(flow_control),
        memory_budget_(memory_budget),
        staging_(staging),
        transport_(transport),
        holds_(holds),
        outbound_(outbound),
        connect_handler_(connect_handler),
        disconnector_(disconnector),
        publish_handler_(publish_handler),
        rate_limiter_(rate_limiter),
        subscribe_handler_(subscribe_handler) {}

  // Handles what is waiting in the connection's buffers, then `fresh`. Keeps what cannot be handled yet.
  void receive(Connection& connection, Bytes fresh);
  // Handles all received input, ignoring holds, because the connection is about to close.
  void drain(Connection& connection);
  // Handles the waiting input of the connections that `FlowControl` has resumed.
  void run_resumed();

 private:
  void make_room_for_packet(Buffer& input, std::size_t fresh_bytes) const;
  std::size_t consume(Connection& connection, Bytes bytes, bool is_stash);
  std::size_t consume_connect(Connection& connection, Bytes bytes);
  // These may take further packets from `rest`, which follows the frame.
  [[nodiscard]] const mqtt::Violation* handle(Connection& connection, const mqtt::Frame& frame, Bytes& rest);
  [[nodiscard]] const mqtt::Violation* handle_rate_limited(Connection& connection, const mqtt::Frame& frame,
                                                           Bytes& rest);

  ShardContext& context_;
  BridgeHooks& bridge_hooks_;
  FlowControl& flow_control_;
  MemoryBudget& memory_budget_;
  BodyStaging& staging_;
  Transport& transport_;
  Holds& holds_;
  Outbound& outbound_;
  ConnectHandler& connect_handler_;
  Disconnector& disconnector_;
  PublishHandler& publish_handler_;
  RateLimiter& rate_limiter_;
  SubscribeHandler& subscribe_handler_;
};

}  // namespace ternmq::broker
