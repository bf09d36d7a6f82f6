// The little that all shards share: the configuration, the rings between them, and a few atomic counts.
#pragma once
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/containers/spsc_ring.hpp"
#include "base/keyed_hash.hpp"
#include "broker/model/counters.hpp"
#include "broker/state/address_counts.hpp"
#include "broker/state/auth_snapshot.hpp"
#include "broker/state/identity_usage.hpp"
#include "broker/state/login_throttle.hpp"
#include "broker/state/metadata_store.hpp"
#include "platform/crypto.hpp"
#include "platform/store.hpp"

namespace ternmq::broker {

struct Batch;

// Each lane has its own ring, so control messages never wait behind data.
enum class Lane : std::uint8_t { control, data };
inline constexpr std::size_t lane_count = 2;
inline constexpr std::size_t batches_per_ring = 32;

struct LaneRing {
  SpscRing<Batch, batches_per_ring> ring;
  alignas(cache_line_bytes) std::atomic<bool> sender_needs_room = false;
};

struct alignas(cache_line_bytes) WakeFlag {
  std::atomic<bool> is_asleep = false;
  // A bit for each shard whose rings to this one may hold batches, so that a turn looks at no others.
  std::atomic<std::uint64_t> senders = 0;
};

// Counts something that has a limit over all shards.
class Quota {
 public:
  [[nodiscard]] bool take(std::uint64_t amount, std::uint64_t limit) {
    const bool fits = used_.fetch_add(amount, std::memory_order_relaxed) + amount <= limit;
    if (!fits) {
      give_back(amount);
    }
    return fits;
  }
  // Ignores the limit, as for what was stored under an earlier, higher one.
  void force(std::uint64_t amount) { used_.fetch_add(amount, std::memory_order_relaxed); }
  void give_back(std::uint64_t amount) { used_.fetch_sub(amount, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t used() const { return used_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> used_ = 0;
};

// Made before the shards and destroyed after them. The supervisor and the store must outlive it.
class SharedState : Pinned {
 public:
  // These two are in startup.cpp.
  SharedState(Supervisor& its_supervisor, std::uint32_t its_shard_count, Crypto& entropy, Store* its_store = nullptr);
  ~SharedState();

  LaneRing& lane_ring(ShardIndex from, ShardIndex to, Lane lane) {
    return lane_rings_[(to * shard_count + from) * lane_count + static_cast<std::size_t>(lane)];
  }
  WakeFlag& wake_flag(ShardIndex shard) { return wake_flags_[shard]; }

  // The home of a session, of a shared group or of a retained topic. Hash tables use the hash's low bits.
  [[nodiscard]] ShardIndex home_of(std::string_view name) const {
    return shard_count == 1 ? 0 : static_cast<ShardIndex>((hash(name) >> 32) * shard_count >> 32);
  }

  Supervisor& supervisor;
  const std::uint32_t shard_count;
  Store* const store;  // Null if nothing is kept.
  StoredState stored;
  std::vector<std::atomic<std::uint32_t>> chunk_readers;  // The last shard to read a chunk of `stored` frees it.
  MetadataStore metadata;                                 // Only the first shard may use it once the shards run.
  // The values at startup. Each shard keeps its own pointers, and updates them on a change.
  const SharedSetup first_setup;
  const std::shared_ptr<const AuthSnapshot> first_auth_snapshot;
  const bool has_unfinished_command;
  std::atomic<WallTime> time_floor;
  KeyedHash hash;
  LoginThrottle login_throttle;
  Quota connections;
  std::vector<Quota> listener_connections;
  AddressCounts address_connections;
  Quota sessions;
  Quota subscriptions;
  Quota retained_messages;
  Quota retained_bytes;
  Quota unstored_queue_bytes;  // Memory of the unstored queues whose recipients are offline or stuck.
  IdentityUsage stored_queue_bytes;
  std::atomic<RunTime> last_return;  // When a client with a restored will last reconnected.
  std::vector<Counters> counters;    // By shard.
  std::vector<Counter> bridges_up;
  Counter failed_reloads;

 private:
  std::vector<LaneRing> lane_rings_;
  std::vector<WakeFlag> wake_flags_;
};

}  // namespace ternmq::broker
