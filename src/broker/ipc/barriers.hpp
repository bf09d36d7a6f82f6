// Lets an acknowledgement wait until other shards have handled the packet that it acknowledges.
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

  // Returns a barrier that is confirmed once `shards` have handled all that this shard has sent them so far. Barriers
  // are confirmed in order, and all calls until the next `send_requests` share one.
  BarrierId expect(BarrierKind kind, ShardSet shards);
  [[nodiscard]] bool is_confirmed(BarrierKind kind, BarrierId barrier_id) const {
    return barrier_id <= of(kind).confirmed;
  }

  [[nodiscard]] std::uint64_t next_retained_version();
  // Whether a retained message is newer than its shard's last barrier reply. If so, that shard knew every confirmed
  // filter when it published, so the message reaches subscribers live.
  [[nodiscard]] bool will_arrive_live(std::uint64_t version) const;

  [[nodiscard]] bool has_requests_to_send() const { return !pending_[0].wanted.empty() || !pending_[1].wanted.empty(); }
  void send_requests();

  void on_shard_message(ShardIndex from, const msg::BarrierRequest& request);
  void on_shard_message(ShardIndex from, const msg::BarrierReply& reply);

 private:
  struct Pending {
    BarrierId confirmed = 0;
    RingQueue<ShardSet> missing;  // For each barrier sent after `confirmed`: the shards yet to reply.
    ShardSet wanted;              // The shards to ask for the next barrier.

    [[nodiscard]] BarrierId last_sent() const { return confirmed + missing.size(); }
    [[nodiscard]] BarrierId last_issued() const { return last_sent() + (wanted.empty() ? 0 : 1); }
  };
  struct OwedReply {
    ShardIndex to;
    BarrierId barrier_id;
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
  // This shard's. The array has the other shards', as of their last replies.
  std::uint64_t last_retained_version_ = 0;
  std::array<std::uint64_t, config::shards_max> last_retained_versions_{};
};

}  // namespace ternmq::broker
