#include "broker/shutdown.hpp"

#include "broker/core.hpp"

namespace ternmq::broker {
namespace {

constexpr auto patience = std::chrono::seconds{2};
constexpr auto look_interval = std::chrono::milliseconds{10};

bool has_undelivered(const Connection& connection) {
  const Session* const session = connection.session;
  if (session == nullptr) {
    return false;
  }
  const Queues* const queues = session->queues.get();
  return (queues != nullptr && (!queues->backlog.queue.empty() || !queues->in_flight.empty())) ||
         (connection.traffic != nullptr && !connection.traffic->pending.empty());
}

}  // namespace

void Shutdown::begin() {
  if (has_begun()) {
    return;
  }
  give_up_at_ = core_.now.run + patience;
  next_look_at_ = core_.now.run;
  core_.connections.for_each([&](Connection& connection) {
    if (connection.phase == Phase::connected) {
      Inbound::hold(connection);
    } else {
      core_.disconnector.shut_down(connection);
    }
  });
  core_.sessions.publish_unstored_wills();
  core_.everyone.for_each([&](ShardIndex shard) { core_.channel.send(shard, msg::Stopping{}); });
}

void Shutdown::advance() {
  const RunTime now = core_.now.run;
  if (now < next_look_at_ || is_complete_) {
    return;
  }
  next_look_at_ = now + look_interval;
  const bool gives_up = now >= give_up_at_;
  if (shards_stopping_ < core_.shared.shard_count && !gives_up) {
    return;
  }
  core_.connections.for_each([&](Connection& connection) {
    if (gives_up || !has_undelivered(connection)) {
      core_.disconnector.shut_down(connection);
    }
  });
  if (core_.connections.size() == 0 && (core_.channel.is_flushed() || gives_up)) {
    is_complete_ = true;
    next_look_at_ = never;
    core_.sessions.record_undelivered();
    core_.groups.record_undelivered();
    core_.drops.end_period();
  }
}

}  // namespace ternmq::broker
