// Pauses the handling of a connection's input, and lists the connections whose input is to be resumed.
#pragma once
#include "base/containers/ring_queue.hpp"
#include "base/pinned.hpp"
#include "broker/model/connection.hpp"

namespace ternmq::broker {

struct ShardContext;

class FlowControl : Pinned {
 public:
  explicit FlowControl(ShardContext& context) : context_(context) {}

  // A held connection's acknowledgements and pings are handled at once. Its other packets wait, unacknowledged.
  static void hold(Connection& connection) { ++connection.holds; }
  void release(Connection& connection);
  // Does nothing if the connection is gone.
  void release(ConnectionId connection);

  // Schedules the connection's buffered input to be handled later in this turn.
  void resume(const Connection& connection) { resumed_.push_back(connection.id); }
  [[nodiscard]] std::size_t resumed_count() const { return resumed_.size(); }
  [[nodiscard]] ConnectionId take_resumed() { return resumed_.pop_front(); }

 private:
  ShardContext& context_;
  RingQueue<ConnectionId> resumed_;
};

}  // namespace ternmq::broker
