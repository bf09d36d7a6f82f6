// Lets an acknowledgement wait until other shards have handled what it promises.
#pragma once
#include <array>

#include "broker/ipc/shard_messages.hpp"
#include "broker/model/part.hpp"

namespace ternmq::broker {

class Receipts : public Part {
 public:
  using Part::Part;

  // The ticket is confirmed once `shards` have handled all that this shard sent them so far. Tickets are confirmed
  // in order, and all calls in a turn share one.
  Ticket expect(ReceiptKind kind, ShardSet shards);
  [[nodiscard]] bool is_confirmed(ReceiptKind kind, Ticket ticket) const { return ticket <= of(kind).confirmed; }

  // Whether a retained message is newer than its shard's last receipt. If so, that shard knew every confirmed filter
  // when it published, so the message reaches subscribers live.
  [[nodiscard]] bool comes_live(std::uint64_t version) const;

  [[nodiscard]] bool has_requests_to_send() const { return !ledgers_[0].wanted.empty() || !ledgers_[1].wanted.empty(); }
  void send_requests();

  void on_letter(ShardIndex from, const letter::ReceiptRequest& request);
  void on_letter(ShardIndex from, const letter::Receipt& receipt);

 private:
  struct Ledger {
    Ticket confirmed = 0;
    RingQueue<ShardSet> missing;  // For each ticket after `confirmed` whose requests are out.
    ShardSet wanted;              // For the ticket after those.

    [[nodiscard]] Ticket last_sent() const { return confirmed + missing.size(); }
    [[nodiscard]] Ticket last_issued() const { return last_sent() + (wanted.empty() ? 0 : 1); }
  };
  struct OwedReceipt {
    ShardIndex to;
    Ticket ticket;
    Ticket waits_for;
    std::uint64_t last_retained_version;
  };

  Ledger& of(ReceiptKind kind) { return ledgers_[static_cast<std::size_t>(kind)]; }
  [[nodiscard]] const Ledger& of(ReceiptKind kind) const { return ledgers_[static_cast<std::size_t>(kind)]; }
  void send_owed();

  // One ledger for both kinds would let two shards wait for each other.
  std::array<Ledger, 2> ledgers_;
  RingQueue<OwedReceipt> owed_;
  std::array<std::uint64_t, config::shards_max> last_retained_versions_{};
};

}  // namespace ternmq::broker
