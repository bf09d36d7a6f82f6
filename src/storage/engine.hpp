// Storage as a platform runs it: a Store for the shards, and two tasks that do the work.
#pragma once
#include <limits>
#include <memory>

#include "base/log.hpp"
#include "config/config.hpp"
#include "platform/store.hpp"
#include "storage/worker_link.hpp"

namespace ternmq::storage {

// The committer writes the journal, and nothing else delays it. The keeper does all the rest.
enum class Task : std::uint8_t { committer, keeper };

// Stands for a shard in a query that comes from none.
inline constexpr ShardIndex outsider = std::numeric_limits<ShardIndex>::max();

// What the engine needs of its platform. Any shard or task may call it.
class Host : Pinned {
 public:
  virtual ~Host() = default;

  [[nodiscard]] virtual Now now() = 0;
  virtual void fill_random(MutableBytes out) = 0;
  // Each ends a sleep, or the next one.
  virtual void wake_shard(ShardIndex shard) = 0;
  virtual void wake_task(Task task) = 0;
};

// All of it must outlive the engine.
struct Surroundings {
  Volume& volume;
  WorkerLink& worker;
  Host& host;
  LogSink& log;
  const config::Config& config;
  std::uint32_t shard_count = 1;
  std::string place;  // What `ternmq-ctl disk` would be given, for messages.
};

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
[[nodiscard]] Outcome<std::unique_ptr<Engine>> open_engine(const Surroundings& surroundings);

}  // namespace ternmq::storage
