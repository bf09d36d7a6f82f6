// Most offline sessions have nothing but messages on disk, far from any limit. They keep only the `Spill`, which takes
// a quarter of the memory of `Queues`, and of its time in a broadcast.
#pragma once
#include "base/pinned.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

class Backpressure;
class QueueShares;
struct ShardContext;

// `SessionTable::touch` expands such a queue, so only what adds to it need know.
class CompactQueues : Pinned {
 public:
  CompactQueues(ShardContext& context, Backpressure& backpressure, QueueShares& shares)
      : context_(context), backpressure_(backpressure), shares_(shares) {}

  // For messages that do not expire. If it returns true, they are counted, and `Spill::grow` must follow.
  [[nodiscard]] bool make_room(Session& session, Spill::Amount more);

  // At the end of a turn. It leaves a queue that needs more.
  void compact(Session& session);

 private:
  ShardContext& context_;
  Backpressure& backpressure_;
  QueueShares& shares_;
};

}  // namespace ternmq::broker
