// The state of one MQTT session. It lives on its home shard, which its key decides.
#pragma once
#include <cstdint>
#include <forward_list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/containers/slab.hpp"
#include "broker/model/connection.hpp"
#include "broker/model/delivery_queue.hpp"
#include "broker/model/session_name.hpp"
#include "broker/model/shard_set.hpp"
#include "broker/model/topic_tree.hpp"

namespace ternmq::broker {

using SessionId = Id<Session>;
using MembershipId = Id<Membership>;

// A subscription is listed both by its filter's node and by its session. Each entry holds the other's index.
struct Subscriber {
  Session* session;
  mqtt::SubscriptionOptions options;
  std::uint32_t place_in_session;
};

// Who wants the messages that match one filter.
struct Interest {
  std::vector<Subscriber> subscribers;
  std::forward_list<Group*> groups;  // Those whose home is this shard.
  ShardSet other_shards;
  ShardSet durable_shards;          // Shards with a durable QoS 1 or 2 subscriber, or a stored group.
  std::uint32_t durable_count = 0;  // The number of such subscribers and groups on this shard.

  [[nodiscard]] bool is_local() const { return !subscribers.empty() || !groups.empty(); }
  [[nodiscard]] bool empty() const { return !is_local() && other_shards.empty(); }
};

using FilterNode = TopicTree<Interest>::Node;

struct Subscription {
  FilterNode* node;
  std::uint32_t place_in_node;

  [[nodiscard]] Subscriber& subscriber() const { return node->value->subscribers[place_in_node]; }
};

// What the end of a connection means for its will.
enum class WillFate : std::uint8_t { published, withdrawn, kept_for_next_start };

struct Will {
  MessageRef message;
  std::uint32_t delay_s = 0;
  bool is_restored = false;          // Delayed after a restart while clients reconnect: see `StoredWills`.
  bool is_from_broker_stop = false;  // The connection ended because the broker stopped or crashed.
  // `serial` and `issuer` identify the client's certificate, which may be revoked while the will waits.
  Digest serial = 0;
  Digest issuer = 0;
};

// A subscription that is active but not yet journalled. It is written once every shard knows its filter.
struct UnstoredSubscription {
  BarrierId barrier_id = 0;
  std::string filter;
  mqtt::SubscriptionOptions options;
  bool awaits_retained = false;
};

// A session's scans of the retained store: one for each new subscription that still needs its retained messages.
struct Scans {
  struct Scan {
    std::string filter;
    BarrierId waits_for = 0;
    std::uint64_t serial = 0;
    bool is_abandoned = false;
  };
  struct SeenLive {
    std::uint64_t version = 0;
    std::uint64_t newest_serial = 0;  // The newest scan at the time. Later scans ignore `version`.
    std::uint64_t dropped_version = 0;
  };

  [[nodiscard]] std::size_t bytes() const {
    std::size_t sum = seen_live.size() * 64;
    for (std::size_t i = 0; i < queue.size(); ++i) {
      sum += sizeof(Scan) + queue[i].filter.size();
    }
    for (std::size_t i = 0; i < page.size(); ++i) {
      sum += DeliveryQueue::cost(page[i].message.size());
    }
    return sum;
  }

  RingQueue<Scan> queue;
  std::size_t queued_before = 0;  // Messages from before the last SUBSCRIBE. They are older, so they go first.
  ShardSet owners_left;           // This, `cursor` and `awaits_page` track the first scan in `queue`.
  std::string cursor;
  bool awaits_page = false;
  RingQueue<Delivery> page;
  std::unordered_map<std::uint64_t, SeenLive> seen_live;  // By the topic's hash.
};

// A session's side of a shared subscription. It outlives the subscription until its messages are settled.
struct Membership {
  MembershipId id;
  Session* session = nullptr;  // Null after it left.
  std::string name;            // "$share/GROUP/FILTER"
  ShardIndex home = 0;
  mqtt::SubscriptionOptions options;
  record::OwnerId group_stored_as = 0;
  std::uint32_t unsettled = 0;
  bool home_knows_it_left = false;

  explicit Membership(MembershipId its_id) : id(its_id) {}
};

using Memberships = std::map<std::string_view, Membership*>;  // The key borrows the membership's name.

// Messages that the remote broker refused on a bridge's current connection. They are queued again when it closes.
struct SetAside {
  explicit SetAside(BlockPool* pool) : unstored(pool) {}

  DeliveryQueue unstored;
  Spill::Amount stored;  // These are only on disk.
  record::EntryId first = UINT64_MAX;
  record::EntryId last = 0;
  RunTime first_expiry = never;
};

// A session's queued and in-flight messages. An idle session has no `Queues`: see `SessionTable::queues_of`.
struct Queues : Pinned {
  explicit Queues(BlockPool* its_pool) : pool(its_pool) {}

  [[nodiscard]] bool has_waiting() const {
    return !backlog.empty() || scans != nullptr || to_resend != 0 || is_overrun;
  }
  [[nodiscard]] bool has_more_than_backlog() const {
    return scans != nullptr || to_resend != 0 || is_overrun || !in_flight.empty() || !awaiting_pubrel.empty() ||
           backlog.backpressure != nullptr || !unstored.empty() || set_aside != nullptr;
  }
  [[nodiscard]] bool empty() const { return backlog.empty() && backlog.charge.bytes == 0 && !has_more_than_backlog(); }
  [[nodiscard]] Spill::Amount waiting() const {
    Spill::Amount amount = backlog.amount();
    if (set_aside != nullptr) {
      amount += set_aside->unstored.amount();
      amount += set_aside->stored;
    }
    return amount;
  }

  // An offline session whose messages are all on disk keeps only its `Spill`. `compact` and `expand` convert to and
  // from that.
  [[nodiscard]] bool can_compact() const {
    return backlog.spill != nullptr && backlog.spill->token == 0 && backlog.queue.empty() &&
           backlog.charge.bytes == backlog.spill->amount.bytes && !has_more_than_backlog();
  }
  [[nodiscard]] std::unique_ptr<Spill> compact() {
    backlog.spill->identity_key = backlog.charge.identity_key;
    return std::move(backlog.spill);
  }
  void expand(std::unique_ptr<Spill> spill) {
    backlog.bytes = spill->amount.bytes;
    backlog.charge = {spill->amount.bytes, spill->identity_key};
    counted_messages = spill->amount.count;
    counted_bytes = backlog.payload_bytes = spill->amount.payload_bytes;
    backlog.spill = std::move(spill);
  }

  BlockPool* pool;
  std::unique_ptr<Scans> scans;
  std::unique_ptr<SetAside> set_aside;
  DeliveryQueue backlog{pool};
  RingQueue<Delivery> in_flight{pool};  // In the order of sending.
  std::uint64_t in_flight_bytes = 0;
  std::uint64_t counted_messages = 0;  // What it has added to the shard's counters.
  std::uint64_t counted_bytes = 0;
  std::uint16_t to_resend = 0;  // How many at the end of `in_flight` are still to be resent.
  bool packet_ids_have_wrapped = false;
  bool is_used_in_turn = false;
  // The queue ran out of memory: it takes no more messages, and the session is about to end.
  bool is_overrun = false;
  std::vector<UnstoredSubscription> unstored;
  std::vector<mqtt::PacketId> awaiting_pubrel;  // Sorted.
};

struct Session : Timer {
  Session(SessionId its_id, std::string_view key, const Principal& principal) : name(key, principal), id(its_id) {}

  [[nodiscard]] std::string_view client_id() const { return session_key::client_id_of(name.key()); }
  [[nodiscard]] Actor actor() const { return name.actor(); }
  [[nodiscard]] std::size_t subscription_count() const {
    return subscriptions.size() + (memberships != nullptr ? memberships->size() : 0);
  }

  [[nodiscard]] bool has_queues() const { return queues != nullptr || compact_queue != nullptr; }
  [[nodiscard]] Spill::Amount waiting() const {
    if (compact_queue != nullptr) {
      return compact_queue->amount;
    }
    return queues != nullptr ? queues->waiting() : Spill::Amount{};
  }

  Connection* connection = nullptr;
  Pooled<Queues> queues;
  std::unique_ptr<Spill> compact_queue;  // In place of `queues`: see `CompactQueues`.
  SessionName name;
  SessionId id;
  std::uint32_t expiry_s = 0;
  std::uint16_t last_packet_id = 0;
  bool is_durable = false;  // It outlives the process.
  bool drops_all = false;   // It is offline with a full queue, so new messages are dropped.
  // Its id in storage, or 0. A session that is not durable is stored only for its will.
  record::OwnerId stored_as = 0;
  RunTime ends_at = never;
  std::vector<Subscription> subscriptions;
  std::unique_ptr<Memberships> memberships;
  std::unique_ptr<Will> will;
};

}  // namespace ternmq::broker
