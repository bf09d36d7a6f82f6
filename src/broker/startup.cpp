// Constructs the state that the shards share. It is outside state/ because its initial values come from higher folders.
#include "broker/admin/command_verifier.hpp"
#include "broker/admin/config_manager.hpp"
#include "broker/auth/time_floor.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/state/shared_state.hpp"

namespace ternmq::broker {

SharedState::SharedState(Supervisor& its_supervisor, std::uint32_t its_shard_count, Crypto& entropy, Store* its_store)
    : supervisor(its_supervisor),
      shard_count(its_shard_count),
      store(its_store),
      stored(store != nullptr ? store->take_state() : StoredState{}),
      chunk_readers(stored.chunks.size()),
      metadata(stored),
      first_setup(choose_first_setup(supervisor, metadata)),
      first_auth_snapshot(std::make_shared<AuthSnapshot>(metadata, entropy)),
      has_unfinished_command(!CommandVerifier::unfinished_command(metadata).empty()),
      time_floor(first_time_floor(first_setup->config().time, metadata)),
      listener_connections(first_setup->config().listeners.size() + first_setup->config().bridges.size()),
      address_connections(
          first_setup->config().limits.address_connections_max != 0 ? first_setup->config().limits.connections_max : 0),
      counters(shard_count),
      bridges_up(first_setup->config().bridges.size()),
      lane_rings_(lane_count * shard_count * shard_count),
      wake_flags_(shard_count) {
  TERNMQ_ASSERT(shard_count >= 1 && shard_count <= config::shards_max);
  entropy.fill_random(hash.key);
}

SharedState::~SharedState() = default;

}  // namespace ternmq::broker
