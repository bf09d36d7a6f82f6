// Lets an acknowledgement wait until other shards have handled what it promises.
#pragma once
#include <array>

#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class JournalWriter;
class ShardChannel;
struct ShardContext;

class Barriers : Pinned {
 public:
  Barriers(ShardContext& context, JournalWriter& journal, ShardChannel& channel)
      : context_(context), journal_(journal), channel_(channel) {}

  // The ticket is confirmed once `shards` have handled all that this shard sent them so far. Tickets are confirmed
  // in order, and all calls in a turn share one.
  BarrierId expect(BarrierKind kind, ShardSet shards);
  [[nodiscard]] bool is_confirmed(BarrierKind kind, BarrierId ticket) const { return ticket <= of(kind).confirmed; }

  [[nodiscard]] std::uint64_t next_retained_version();
  // Whether a retained message is newer than its shard's last barrier reply. If so, that shard knew every confirmed
  // filter when it published, so the message reaches subscribers live.
  [[nodiscard]] bool comes_live(std::uint64_t version) const;

  [[nodiscard]] bool has_requests_to_send() const { return !pending_[0].wanted.empty() || !pending_[1].wanted.empty(); }
  void send_requests();

  void on_shard_message(ShardIndex from, const msg::BarrierRequest& request);
  void on_shard_message(ShardIndex from, const msg::BarrierReply& reply);

 private:
  struct Pending {
    BarrierId confirmed = 0;
    RingQueue<ShardSet> missing;  // For each ticket after `confirmed` whose requests are out.
    ShardSet wanted;              // For the ticket after those.

    [[nodiscard]] BarrierId last_sent() const { return confirmed + missing.size(); }
    [[nodiscard]] BarrierId last_issued() const { return last_sent() + (wanted.empty() ? 0 : 1); }
  };
  struct OwedReply {
    ShardIndex to;
    BarrierId ticket;
    BarrierId waits_for;
    std::uint64_t last_retained_version;
  };

  Pending& of(BarrierKind kind) { return pending_[static_cast<std::size_t>(kind)]; }
  [[nodiscard]] const Pending& of(BarrierKind kind) const { return pending_[static_cast<std::size_t>(kind)]; }
  void send_owed();

  ShardContext& context_;
  JournalWriter& journal_;
  ShardChannel& channel_;
  // One list for both kinds would let two shards wait for each other.
  std::array<Pending, 2> pending_;
  RingQueue<OwedReply> owed_;
  std::uint64_t last_retained_version_ = 0;  // This shard's, and then each other's as of its last reply.
  std::array<std::uint64_t, config::shards_max> last_retained_versions_{};
};

}  // namespace ternmq::broker
