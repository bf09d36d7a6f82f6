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

// The shard index of a query that comes from outside the shards.
inline constexpr ShardIndex non_shard_caller = std::numeric_limits<ShardIndex>::max();

// What the engine needs of its platform. Any shard or task may call it.
class Host : Pinned {
 public:
  virtual ~Host() = default;

  [[nodiscard]] virtual Now now() = 0;
  virtual void fill_random(MutableBytes out) = 0;
  // Each wakes its target. If that is not asleep, its next sleep returns at once.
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
  std::string place;  // The store's path as `ternmq-ctl disk` takes it, for messages.
};

}  // namespace ternmq::storage
