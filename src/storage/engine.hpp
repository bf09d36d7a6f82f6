// Storage as a platform runs it: a Store for the shards, and two tasks that do the work.
#pragma once
#include <memory>

#include "platform/store.hpp"
#include "storage/volume/engine_deps.hpp"

namespace ternmq::storage {

// Each task is a thread, a fiber or a simulator's turn, and repeats its step. The engine takes no lock.
class Engine : public Store {
 public:
  // Does a bounded piece of work. The next is due at the time returned, or when the task is woken.
  [[nodiscard]] virtual RunTime step(Task task) = 0;
  // Once the shards and both tasks have stopped: writes what is left. A power cut does no harm without it.
  virtual void close() = 0;

  // For one thread that is no shard. The query sees all that is durable. `take_reply(outsider)` has the reply.
  virtual void ask_from_outside(query::Backup query) = 0;
  [[nodiscard]] virtual const std::string& place() const = 0;

  // For tools, with no task running: reads all that is stored. Returns how many faults were logged since the start.
  [[nodiscard]] virtual std::uint64_t check_everything() = 0;
};

// Formats an empty volume, or recovers what it holds. One of another format is refused, and left untouched.
[[nodiscard]] Outcome<std::unique_ptr<Engine>> open_engine(const EngineDeps& deps);

}  // namespace ternmq::storage
