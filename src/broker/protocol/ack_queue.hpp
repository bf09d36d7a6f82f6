// Holds each acknowledgement until its message is on disk and has reached the other shards, and keeps them in order.
#pragma once
#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class Barriers;
class FlowControl;
class JournalWriter;
class Transport;
struct ShardContext;

class AckQueue : Pinned {
 public:
  AckQueue(ShardContext& context, FlowControl& flow_control, JournalWriter& journal, Barriers& barriers,
           Transport& transport)
      : context_(context), flow_control_(flow_control), journal_(journal), barriers_(barriers), transport_(transport) {}

  // Sends the packet at once if it has no dependency and no earlier acknowledgement on the connection is waiting.
  void send(Connection& connection, mqtt::Acknowledgement packet, AckDependency waits_for);
  // Call it when the journal or a barrier has advanced.
  void release_ready();

 private:
  struct Waiter {
    AckDependency condition;
    ConnectionId connection;
  };

  [[nodiscard]] bool is_met(AckDependency condition) const;

  ShardContext& context_;
  FlowControl& flow_control_;
  JournalWriter& journal_;
  Barriers& barriers_;
  Transport& transport_;
  RingQueue<Waiter> waiters_;
};

}  // namespace ternmq::broker
