// What the shards, the committer and the maintenance task share.
#pragma once
#include <atomic>
#include <vector>

#include "base/containers/spsc_ring.hpp"
#include "storage/journal/mpsc_queue.hpp"
#include "storage/volume/engine_deps.hpp"

namespace ternmq::storage {

// A query whose batch is durable.
struct PendingQuery {
  ShardIndex shard = 0;
  std::uint64_t position = 0;  // It must see the journal up to here.
  StoreQuery query;
  StoreReply reply;  // The part that has been built so far.
  RunTime waits_since;
};

struct EngineState : Pinned {
  // From this much on, batches that nobody awaits are written without delay.
  static constexpr std::uint64_t write_threshold_bytes = 256 * kib;

  struct alignas(cache_line_bytes) ForShard {
    std::atomic<BatchSeq> durable = 0;
    MpscQueue<StoreReply> replies;
  };

  explicit EngineState(std::uint32_t shard_count) : shards(shard_count) {}

  [[nodiscard]] static std::uint64_t weight_of(const StoreBatch& batch) {
    return sizeof(batch) + batch.state.size() + batch.readings.size();
  }

  // From this much on, the maintenance task is woken.
  [[nodiscard]] std::uint64_t apply_threshold_bytes() const {
    return std::min<std::uint64_t>(2 * mib, unapplied_bytes_max.load() / 2);
  }

  MpscQueue<StoreReply>& replies_of(ShardIndex shard) {
    return shard == non_shard_caller ? outside_replies : shards[shard].replies;
  }

  std::vector<ForShard> shards;
  MpscQueue<StoreReply> outside_replies;
  MpscQueue<StoreBatch> batches;
  MpscQueue<PendingQuery> queries;
  std::atomic<std::uint64_t> unwritten_bytes = 0;
  std::atomic<RunTime> unwritten_since = never;
  std::atomic<RunTime> unapplied_since = never;  // Also covers unanswered fetches.
  std::atomic<std::uint64_t> journal_end = 0;    // All before it is durable.
  std::atomic<std::uint64_t> applied = 0;
  std::atomic<std::uint64_t> unapplied_bytes_max = 0;
  std::atomic<std::uint64_t> total_bytes = 0;
  std::atomic<std::uint64_t> free_bytes = 0;
  std::atomic<std::uint64_t> capacity_bytes = 0;
  std::atomic<std::uint64_t> database_bytes = 0;           // In use, with what the worker holds in memory.
  std::atomic<std::uint64_t> pending_state_bytes = 0;      // Submitted, but not yet given to the worker.
  std::atomic<std::uint64_t> pending_state_bytes_max = 0;  // More would use up the reserve.
  std::atomic<std::uint64_t> large_bytes_max = 0;  // The limit on unapplied journal while a large message is written.
  std::atomic<std::uint64_t> alarms = 0;
  std::atomic<bool> journal_fails = false;
  std::atomic<bool> database_fails = false;
  std::atomic<bool> is_full = false;
  std::atomic<bool> shards_are_held = false;
};

}  // namespace ternmq::storage
