#include "broker/delivery/compact_queues.hpp"

#include "broker/core.hpp"

namespace ternmq::broker {

bool CompactQueues::make_room(Session& session, Spill::Amount more) {
  if (session.queues != nullptr || session.connection != nullptr || !session.is_durable) {
    return false;
  }
  std::unique_ptr<Spill>& spill = session.compact_queue;
  const std::uint32_t key =
      spill != nullptr ? spill->identity_key : core_.shares.identity_key_of({.session = &session});
  Spill::Amount total = spill != nullptr ? spill->amount : Spill::Amount{};
  total += more;
  const QueueShares::Level level = core_.shares.stored_level(key, total.bytes, more.bytes, false);
  if (level.is_full || QueueWarnings::is_high(level) || core_.backpressure.is_full(total)) {
    return false;
  }
  if (spill == nullptr) {
    spill = std::make_unique<Spill>(Spill{.range = {session.stored_as, UINT64_MAX}, .identity_key = key});
  }
  core_.shared.stored_queue_bytes.add(key, more.bytes);
  core_.counters.queued_messages += more.count;
  core_.counters.queued_bytes += more.payload_bytes;
  return true;
}

void CompactQueues::expand(Session& session) {
  Queues& queues = *session.queues;
  const Spill& spill = *(queues.backlog.spill = std::move(session.compact_queue));
  queues.backlog.bytes = spill.amount.bytes;
  queues.backlog.charge = {spill.amount.bytes, spill.identity_key};
  queues.counted_messages = spill.amount.count;
  queues.counted_bytes = queues.backlog.payload_bytes = spill.amount.payload_bytes;
}

void CompactQueues::compact(Session& session) {
  Queues& queues = *session.queues;
  DeliveryQueue& backlog = queues.backlog;
  if (session.connection == nullptr && backlog.spill != nullptr && backlog.spill->token == 0 && backlog.queue.empty() &&
      backlog.charge.bytes == backlog.spill->amount.bytes && !queues.has_more_than_backlog() &&
      !core_.backpressure.is_full(backlog.amount())) {
    backlog.spill->identity_key = backlog.charge.identity_key;
    session.compact_queue = std::move(backlog.spill);
    session.queues.reset();
  }
}

}  // namespace ternmq::broker
