// Storage as a platform runs it: a Store for the shards, and two tasks that do the work.
#pragma once
#include <memory>

#include "platform/store.hpp"
#include "storage/volume/engine_deps.hpp"

namespace ternmq::storage {

// Each task calls `step` in a loop, on a thread, on a fiber or from the simulator. The engine takes no lock.
class Engine : public Store {
 public:
  // Does a bounded piece of work. The next is due at the time returned, or when the task is woken.
  [[nodiscard]] virtual RunTime step(Task task) = 0;
  // Call once the shards and both tasks have stopped, to write what is left. Skipping it loses nothing acknowledged.
  virtual void close() = 0;

  // For one thread that is not a shard. The query sees all durable data. `take_reply(non_shard_caller)` has the reply.
  virtual void ask_from_outside(query::Backup query) = 0;
  [[nodiscard]] virtual const std::string& place() const = 0;

  // For tools, with no task running: reads all that is stored. Returns how many faults were logged since the start.
  [[nodiscard]] virtual std::uint64_t check_everything() = 0;
};

// Formats an empty volume, or recovers what it holds. One of another format is refused, and left untouched.
[[nodiscard]] Outcome<std::unique_ptr<Engine>> open_engine(const EngineDeps& deps);

}  // namespace ternmq::storage
