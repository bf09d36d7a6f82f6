#include "broker/state/flow_control.hpp"

#include "broker/state/shard_context.hpp"

namespace ternmq::broker {

void FlowControl::release(Connection& connection) {
  TERNMQ_ASSERT(connection.holds > 0);
  if (--connection.holds == 0) {
    resume(connection);
  }
}

void FlowControl::release(ConnectionId connection) {
  if (Connection* const held = context_.connections.find(connection)) {
    release(*held);
  }
}

}  // namespace ternmq::broker
