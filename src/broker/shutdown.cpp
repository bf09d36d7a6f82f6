#include "broker/shutdown.hpp"

#include "broker/delivery/shared_groups.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/limits/drop_reporter.hpp"
#include "broker/protocol/disconnector.hpp"
#include "broker/protocol/session_manager.hpp"
#include "broker/state/flow_control.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

constexpr auto shutdown_drain_timeout = std::chrono::seconds{2};
constexpr auto shutdown_poll_interval = std::chrono::milliseconds{10};

bool has_undelivered(const Connection& connection) {
  const Session* const session = connection.session;
  if (session == nullptr) {
    return false;
  }
  const Queues* const queues = session->queues.get();
  return (queues != nullptr && (!queues->backlog.queue.empty() || !queues->in_flight.empty())) ||
         (connection.io_buffers != nullptr && !connection.io_buffers->pending.empty());
}

}  // namespace

void Shutdown::begin() {
  if (std::exchange(context_.is_stopping, true)) {
    return;
  }
  give_up_at_ = context_.now.run + shutdown_drain_timeout;
  next_poll_at_ = context_.now.run;
  context_.connections.for_each([&](Connection& connection) {
    if (connection.phase == Phase::connected) {
      FlowControl::hold(connection);
    } else {
      disconnector_.shut_down(connection);
    }
  });
  sessions_.publish_unstored_wills();
  context_.everyone.for_each([&](ShardIndex shard) { channel_.send(shard, msg::Stopping{}); });
}

void Shutdown::advance() {
  const RunTime now = context_.now.run;
  if (now < next_poll_at_ || is_complete_) {
    return;
  }
  next_poll_at_ = now + shutdown_poll_interval;
  const bool gives_up = now >= give_up_at_;
  if (shards_stopping_ < context_.shared.shard_count && !gives_up) {
    return;
  }
  context_.connections.for_each([&](Connection& connection) {
    if (gives_up || !has_undelivered(connection)) {
      disconnector_.shut_down(connection);
    }
  });
  if (context_.connections.size() == 0 && (channel_.is_flushed() || gives_up)) {
    is_complete_ = true;
    next_poll_at_ = never;
    sessions_.record_undelivered();
    groups_.record_undelivered();
    drops_.end_period();
  }
}

}  // namespace ternmq::broker
