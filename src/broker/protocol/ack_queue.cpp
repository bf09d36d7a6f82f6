#include "broker/protocol/ack_queue.hpp"

#include "broker/ipc/barriers.hpp"
#include "broker/state/flow_control.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/transport/transport.hpp"

namespace ternmq::broker {

bool AckQueue::is_met(AckDependency condition) const {
  return journal_.is_durable(condition.mark) && barriers_.is_confirmed(BarrierKind::processed, condition.barrier_id);
}

void AckQueue::send(Connection& connection, mqtt::Acknowledgement packet, AckDependency waits_for) {
  RingQueue<PendingAcknowledgement>& pending = connection.io_buffers->pending;
  const bool waits = waits_for.barrier_id != 0 || waits_for.mark != 0;
  if (!waits && pending.empty()) [[likely]] {
    mqtt::encode_acknowledgement(transport_.output(connection), connection.peer.version, packet);
    return;
  }
  pending.push_back({waits_for, packet});
  if (waits) {
    waiters_.push_back({waits_for, connection.id});
  }
}

void AckQueue::release_ready() {
  while (!waiters_.empty() && is_met(waiters_.front().condition)) {
    Connection* const connection = context_.connections.find(waiters_.pop_front().connection);
    if (connection == nullptr || connection->phase != Phase::connected) {
      continue;
    }
    RingQueue<PendingAcknowledgement>& pending = transport_.mark_dirty(*connection).pending;
    while (!pending.empty() && is_met(pending.front().waits_for)) {
      mqtt::encode_acknowledgement(transport_.output(*connection), connection->peer.version,
                                   pending.pop_front().packet);
      if (pending.empty()) {
        flow_control_.resume(*connection);
      }
    }
  }
}

}  // namespace ternmq::broker
