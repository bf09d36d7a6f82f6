// Holds a publisher while none of its recipients keeps up, and for `hold_budget_ms` at most.
#pragma once
#include <map>
#include <string>
#include <vector>

#include "base/pinned.hpp"
#include "broker/delivery/fanout.hpp"

namespace ternmq::broker {

class FlowControl;
class Router;
class ShardChannel;
struct ShardContext;

// A queue that has fallen behind asks the publisher's shard for a hold. That shard asks the others whether any
// recipient of the publisher's topics keeps up. The first that does, or that catches up later, ends the hold. Requests
// and ends need not be paired: a hold times out, and a queue that keeps growing asks again.
class Holds : Pinned {
 public:
  Holds(ShardContext& context, FlowControl& flow_control, ShardChannel& channel, Router& router)
      : context_(context), flow_control_(flow_control), channel_(channel), router_(router) {}

  // After the fan-out of a message whose queue wants a hold.
  void request(const Publication& publication, const Route& route);
  // For a packet that waits because its connection is held.
  void note_waiting(const Connection& connection, const mqtt::Frame& frame);
  void end(Publisher publisher);

  void on_shard_message(ShardIndex from, const msg::HoldRequest& request);
  void on_shard_message(ShardIndex from, const msg::HoldProbe& probe);
  void on_shard_message(ShardIndex from, const msg::HoldEnd& end);

  void advance();
  [[nodiscard]] RunTime next_deadline() const;

 private:
  struct Hold : Timer {
    ConnectionId connection;
    std::vector<std::string> topics;  // Those that are probed, or about to be.
    std::size_t probed = 0;
  };

  [[nodiscard]] Hold* find(ConnectionId connection);
  // If none does, registers the publisher with each recipient that is behind, which ends the hold when it catches up.
  [[nodiscard]] bool someone_keeps_up(Publisher publisher, const Route& route);
  void add_topic(Hold& hold, std::string_view topic);
  void add_recent_topics();
  void add_waiting_topics(const Hold& hold);
  void send_probes(Hold& hold);

  ShardContext& context_;
  FlowControl& flow_control_;
  ShardChannel& channel_;
  Router& router_;
  TimerWheel timers_;
  std::map<std::uint32_t, Hold> holds_;  // By the connection's slot.
  std::vector<ConnectionId> to_probe_;
  bool has_new_holds_ = false;
};

}  // namespace ternmq::broker
