// Enforces a device's rate limits by delaying its packets. Nothing is dropped.
#pragma once
#include <map>

#include "base/pinned.hpp"
#include "broker/model/connection.hpp"

namespace ternmq::broker {

class FlowControl;
struct ShardContext;

class RateLimiter : Pinned {
 public:
  RateLimiter(ShardContext& context, FlowControl& flow_control) : context_(context), flow_control_(flow_control) {}

  // Counts a packet that was just handled. Allows a burst of one second's worth.
  [[nodiscard]] const mqtt::Violation* charge(Connection& connection, const mqtt::Frame& frame);
  void advance();
  [[nodiscard]] RunTime next_deadline() const { return timers_.next_deadline(); }

 private:
  // The time that a connection's packets have used up. Erased once that time has passed, so an idle connection has
  // none.
  struct Debt : Timer {
    ConnectionId connection;
    RunTime paid_at;
    std::uint32_t pings_while_held = 0;
    bool holds = false;
  };

  ShardContext& context_;
  FlowControl& flow_control_;
  TimerWheel timers_;
  std::map<std::uint32_t, Debt> debts_;  // By the connection's slot.
};

}  // namespace ternmq::broker
