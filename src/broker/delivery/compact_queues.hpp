// Most offline sessions have only messages on disk, and are far from any limit. They keep just a `Spill`, which takes a
// quarter of the memory of `Queues`, and a quarter of the time in a wide fan-out.
#pragma once
#include "base/pinned.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

class Backpressure;
class QueueShares;
struct ShardContext;

// `SessionTable::queues_of` expands a compact queue, so only the code that appends to one needs to know about them.
class CompactQueues : Pinned {
 public:
  CompactQueues(ShardContext& context, Backpressure& backpressure, QueueShares& shares)
      : context_(context), backpressure_(backpressure), shares_(shares) {}

  // For messages that do not expire. If it returns true, they are counted, and `Spill::grow` must follow.
  [[nodiscard]] bool make_room(Session& session, Spill::Amount more);

  // Call at the end of a turn. Does nothing if the session needs more state than a `Spill`.
  void compact(Session& session);

 private:
  ShardContext& context_;
  Backpressure& backpressure_;
  QueueShares& shares_;
};

}  // namespace ternmq::broker
