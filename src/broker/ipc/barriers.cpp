#include "broker/ipc/barriers.hpp"

#include "broker/core.hpp"

namespace ternmq::broker {

BarrierId Barriers::expect(BarrierKind kind, ShardSet shards) {
  of(kind).wanted.add(shards);
  return of(kind).last_issued();
}

bool Barriers::comes_live(std::uint64_t version) const {
  const auto origin = static_cast<ShardIndex>(version % config::shards_max);
  return origin != core_.self && version > last_retained_versions_[origin];
}

void Barriers::send_requests() {
  for (const BarrierKind kind : {BarrierKind::processed, BarrierKind::synced}) {
    Ledger& ledger = of(kind);
    if (!ledger.wanted.empty()) {
      ledger.missing.push_back(std::exchange(ledger.wanted, {})).for_each([&](ShardIndex shard) {
        core_.channel.send(shard, msg::BarrierRequest{kind, ledger.last_sent()});
      });
    }
  }
}

void Barriers::on_shard_message(ShardIndex from, const msg::BarrierRequest& request) {
  if (request.kind == BarrierKind::processed) {
    core_.channel.send(from, msg::BarrierReply{request.kind, request.ticket, 0});
    return;
  }
  // A retained message on its way from here to its owner must get there before the asker's scan does.
  owed_.push_back(
      {from, request.ticket, of(BarrierKind::processed).last_issued(), core_.fanout.last_retained_version()});
  send_owed();
}

void Barriers::on_shard_message(ShardIndex from, const msg::BarrierReply& reply) {
  Ledger& ledger = of(reply.kind);
  ledger.missing[reply.ticket - ledger.confirmed - 1].set(from, false);
  for (; !ledger.missing.empty() && ledger.missing.front().empty(); ++ledger.confirmed) {
    ledger.missing.pop_front();
  }
  if (reply.kind == BarrierKind::processed) {
    send_owed();
    core_.inbound.release_acknowledgements();
  } else {
    last_retained_versions_[from] = reply.last_retained_version;
    core_.subscribe_handler.release_subacks();
    core_.stored_rules.on_synced();
  }
}

void Barriers::send_owed() {
  while (!owed_.empty() && is_confirmed(BarrierKind::processed, owed_.front().waits_for)) {
    const OwedReply owed = owed_.pop_front();
    core_.journal.write_routed();  // It must come before the subscription that waits for this reply.
    core_.channel.send(owed.to, msg::BarrierReply{BarrierKind::synced, owed.ticket, owed.last_retained_version});
  }
}

}  // namespace ternmq::broker
