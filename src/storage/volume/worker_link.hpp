// How the broker and the database worker communicate: they take turns using one window of shared memory.
#pragma once
#include "base/time.hpp"
#include "storage/volume/volume.hpp"

namespace ternmq::storage {

inline constexpr std::size_t window_bytes = mib;

// The broker's end. A worker can write to the window out of turn, so what is read there is copied before it is checked.
class WorkerLink : Pinned {
 public:
  enum class Turn : std::uint8_t { returned, crashed, timed_out };

  virtual ~WorkerLink() = default;

  // Ends the worker, if there is one, and starts a fresh one, which waits for its first turn.
  [[nodiscard]] virtual Outcome<> restart() = 0;
  virtual void stop() = 0;

  // The worker's memory budget.
  [[nodiscard]] virtual std::size_t memory_bytes() const = 0;
  // Valid from a restart to the next.
  [[nodiscard]] virtual MutableBytes window() = 0;
  // Gives the worker the turn, and waits until it gives it back. Another fiber may run meanwhile.
  [[nodiscard]] virtual Turn exchange(Duration limit) = 0;
};

// The worker's end.
class BrokerLink : Pinned {
 public:
  virtual ~BrokerLink() = default;

  [[nodiscard]] virtual MutableBytes window() = 0;
  // Gives the turn back, and waits for the next. False once the broker is gone.
  [[nodiscard]] virtual bool exchange() = 0;
};

// The worker's main loop. Call it once the first turn has arrived. Besides the link it needs only a heap.
void run_worker(BrokerLink& link);

}  // namespace ternmq::storage
