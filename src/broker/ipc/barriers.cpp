#include "broker/ipc/barriers.hpp"

#include "broker/core.hpp"

namespace ternmq::broker {

Ticket Receipts::expect(ReceiptKind kind, ShardSet shards) {
  of(kind).wanted.add(shards);
  return of(kind).last_issued();
}

bool Receipts::comes_live(std::uint64_t version) const {
  const auto origin = static_cast<ShardIndex>(version % config::shards_max);
  return origin != core_.self && version > last_retained_versions_[origin];
}

void Receipts::send_requests() {
  for (const ReceiptKind kind : {ReceiptKind::stored, ReceiptKind::known}) {
    Ledger& ledger = of(kind);
    if (!ledger.wanted.empty()) {
      ledger.missing.push_back(std::exchange(ledger.wanted, {})).for_each([&](ShardIndex shard) {
        core_.post.send(shard, letter::ReceiptRequest{kind, ledger.last_sent()});
      });
    }
  }
}

void Receipts::on_letter(ShardIndex from, const letter::ReceiptRequest& request) {
  if (request.kind == ReceiptKind::stored) {
    core_.post.send(from, letter::Receipt{request.kind, request.ticket, 0});
    return;
  }
  // A retained message on its way from here to its owner must get there before the asker's scan does.
  owed_.push_back(
      {from, request.ticket, of(ReceiptKind::stored).last_issued(), core_.dispatcher.last_retained_version()});
  send_owed();
}

void Receipts::on_letter(ShardIndex from, const letter::Receipt& receipt) {
  Ledger& ledger = of(receipt.kind);
  ledger.missing[receipt.ticket - ledger.confirmed - 1].set(from, false);
  for (; !ledger.missing.empty() && ledger.missing.front().empty(); ++ledger.confirmed) {
    ledger.missing.pop_front();
  }
  if (receipt.kind == ReceiptKind::stored) {
    send_owed();
    core_.inbound.release_acknowledgements();
  } else {
    last_retained_versions_[from] = receipt.last_retained_version;
    core_.subscriptions.release_subacks();
    core_.stored_rules.on_known_receipt();
  }
}

void Receipts::send_owed() {
  while (!owed_.empty() && is_confirmed(ReceiptKind::stored, owed_.front().waits_for)) {
    const OwedReceipt owed = owed_.pop_front();
    core_.journal.write_routed();  // It must come before the subscription that waits for this receipt.
    core_.post.send(owed.to, letter::Receipt{ReceiptKind::known, owed.ticket, owed.last_retained_version});
  }
}

}  // namespace ternmq::broker
