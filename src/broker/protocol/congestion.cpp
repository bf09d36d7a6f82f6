#include "broker/protocol/congestion.hpp"

#include "broker/ipc/shard_channel.hpp"
#include "broker/state/flow_control.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

constexpr std::size_t light_bytes_max = 4 * kib;
constexpr std::size_t exempt_bytes_max = 64 * kib;  // Renewed each time storage catches up.

}  // namespace

// A client that sends a small message now and then is not why storage is behind.
bool Congestion::exempts(const Connection& connection, const MessageView& message, std::uint64_t records) {
  const std::uint64_t bytes = message.size() + 64 * records;
  if (message.meta.qos == mqtt::Qos::at_most_once || !connection.io_buffers->pending.empty() ||
      bytes > light_bytes_max || exempt_bytes_ >= exempt_bytes_max) {
    return false;
  }
  exempt_bytes_ += bytes;
  return true;
}

void Congestion::hold_if_congested(Connection& connection, bool adds_to_disk) {
  if (adds_to_disk && journal_.health() == StoreHealth::behind && connection.holds == 0) [[unlikely]] {
    FlowControl::hold(connection);
    held_by_disk_.push_back(connection.id);
  }
  if (channel_.is_congested() && connection.holds == 0) [[unlikely]] {
    FlowControl::hold(connection);
    held_by_channel_.push_back(connection.id);
  }
}

void Congestion::on_shard_message(ShardIndex /*from*/, const msg::FeedsSlowDisk& feeds) {
  if (Connection* const connection = context_.connections.find(feeds.connection)) {
    hold_if_congested(*connection, true);
  }
}

bool Congestion::has_work() const { return !held_by_channel_.empty() && !channel_.is_congested(); }

void Congestion::release_all(std::vector<ConnectionId>& held) {
  for (const ConnectionId id : held) {
    flow_control_.release(id);
  }
  held.clear();
}

void Congestion::release_cleared() {
  if (!channel_.is_congested()) {
    release_all(held_by_channel_);
  }
  if (journal_.health() != StoreHealth::behind) {
    release_all(held_by_disk_);
    exempt_bytes_ = 0;
  }
}

}  // namespace ternmq::broker
