// What a platform gives the storage engine.
#pragma once
#include <limits>

#include "base/log.hpp"
#include "config/model/config.hpp"
#include "platform/store.hpp"
#include "storage/volume/worker_link.hpp"

namespace ternmq::storage {

// The committer writes the journal, and nothing else delays it. The maintenance task does all the rest.
enum class Task : std::uint8_t { committer, maintenance };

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
struct EngineDeps {
  Volume& volume;
  WorkerLink& worker;
  Host& host;
  LogSink& log;
  const config::Config& config;
  std::uint32_t shard_count = 1;
  std::string place;  // What `ternmq-ctl disk` would be given, for messages.
};

}  // namespace ternmq::storage
