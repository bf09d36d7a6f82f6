#include "broker/commons.hpp"

#include "broker/post.hpp"

namespace ternmq::broker {

Commons::Commons(const config::Config& its_config, std::uint32_t its_shard_count, Crypto& entropy, Store* its_store)
    : config(its_config),
      shard_count(its_shard_count),
      store(its_store),
      stored(store != nullptr ? store->take_state() : StoredState{}),
      chunk_readers(stored.chunks.size()),
      lockout(config.access),
      listener_connections(config.listeners.size()),
      links_(lane_count * shard_count * shard_count),
      doorbells_(shard_count) {
  TERNMQ_ASSERT(shard_count >= 1 && shard_count <= config::shards_max);
  entropy.fill_random(hash.key);
}

Commons::~Commons() = default;

}  // namespace ternmq::broker
