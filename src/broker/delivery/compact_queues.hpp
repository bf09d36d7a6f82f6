// Most offline sessions have nothing but messages on disk, far from any limit. They keep only the `Spill`, which takes
// a quarter of the memory of `Queues`, and of its time in a broadcast.
#pragma once
#include "broker/model/part.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

// `SessionManager::touch` expands such a queue, so only what adds to it need know.
class CompactQueues : public Part {
 public:
  using Part::Part;

  // For messages that do not expire. If it returns true, they are counted, and `Spill::grow` must follow.
  [[nodiscard]] bool make_room(Session& session, Spill::Amount more);

  // The session's `queues` must be new.
  static void expand(Session& session);
  // At the end of a turn. It leaves a queue that needs more.
  void compact(Session& session);
};

}  // namespace ternmq::broker
