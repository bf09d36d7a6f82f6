#include "broker/delivery/compact_queues.hpp"

#include "broker/delivery/backpressure.hpp"
#include "broker/delivery/queue_shares.hpp"
#include "broker/delivery/queue_warnings.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {

bool CompactQueues::make_room(Session& session, Spill::Amount more) {
  if (session.queues != nullptr || session.connection != nullptr || !session.is_durable) {
    return false;
  }
  std::unique_ptr<Spill>& spill = session.compact_queue;
  const std::uint32_t key = spill != nullptr ? spill->identity_key : shares_.identity_key_of({.session = &session});
  Spill::Amount total = spill != nullptr ? spill->amount : Spill::Amount{};
  total += more;
  const QueueShares::Level level = shares_.stored_level(key, total.bytes, more.bytes, false);
  if (level.is_full || QueueWarnings::is_high(level) || backpressure_.is_full(total)) {
    return false;
  }
  if (spill == nullptr) {
    spill = std::make_unique<Spill>(Spill{.range = {session.stored_as, UINT64_MAX}, .identity_key = key});
  }
  context_.shared.stored_queue_bytes.add(key, more.bytes);
  context_.counters.queued_messages += more.count;
  context_.counters.queued_bytes += more.payload_bytes;
  return true;
}

void CompactQueues::compact(Session& session) {
  Queues& queues = *session.queues;
  if (session.connection == nullptr && queues.can_compact() && !backpressure_.is_full(queues.backlog.amount())) {
    session.compact_queue = queues.compact();
    session.queues.reset();
  }
}

}  // namespace ternmq::broker
