#include "broker/ipc/barriers.hpp"

#include <algorithm>

#include "broker/ipc/shard_channel.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {

BarrierId Barriers::expect(BarrierKind kind, ShardSet shards) {
  of(kind).wanted.add(shards);
  return of(kind).last_issued();
}

// Derived from the time, so that the topic's owner orders messages from different shards by when they were published,
// not by when they arrived.
std::uint64_t Barriers::next_retained_version() {
  const auto now = static_cast<std::uint64_t>(context_.now.run.time_since_epoch().count());
  const std::uint64_t tick = std::max(now / config::shards_max, last_retained_version_ / config::shards_max + 1);
  return last_retained_version_ = tick * config::shards_max + context_.self;
}

bool Barriers::will_arrive_live(std::uint64_t version) const {
  const auto origin = static_cast<ShardIndex>(version % config::shards_max);
  return origin != context_.self && version > last_retained_versions_[origin];
}

void Barriers::send_requests() {
  for (const BarrierKind kind : {BarrierKind::processed, BarrierKind::synced}) {
    Pending& pending = of(kind);
    if (!pending.wanted.empty()) {
      pending.missing.push_back(std::exchange(pending.wanted, {})).for_each([&](ShardIndex shard) {
        channel_.send(shard, msg::BarrierRequest{kind, pending.last_sent()});
      });
    }
  }
}

void Barriers::on_shard_message(ShardIndex from, const msg::BarrierRequest& request) {
  if (request.kind == BarrierKind::processed) {
    channel_.send(from, msg::BarrierReply{request.kind, request.barrier_id, 0});
    return;
  }
  // A retained message on its way from here to its owner must get there before the asker's scan does.
  owed_.push_back({from, request.barrier_id, of(BarrierKind::processed).last_issued(), last_retained_version_});
  send_owed();
}

void Barriers::on_shard_message(ShardIndex from, const msg::BarrierReply& reply) {
  Pending& pending = of(reply.kind);
  pending.missing[reply.barrier_id - pending.confirmed - 1].set(from, false);
  for (; !pending.missing.empty() && pending.missing.front().empty(); ++pending.confirmed) {
    pending.missing.pop_front();
  }
  if (reply.kind == BarrierKind::processed) {
    journal_.note_processed(pending.confirmed);
    send_owed();
  } else {
    last_retained_versions_[from] = reply.last_retained_version;
  }
}

void Barriers::send_owed() {
  while (!owed_.empty() && is_confirmed(BarrierKind::processed, owed_.front().waits_for)) {
    const OwedReply owed = owed_.pop_front();
    journal_.write_routed();  // It must come before the subscription that waits for this reply.
    channel_.send(owed.to, msg::BarrierReply{BarrierKind::synced, owed.barrier_id, owed.last_retained_version});
  }
}

}  // namespace ternmq::broker
