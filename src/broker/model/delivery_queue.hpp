// The messages that wait for a session or a shared group.
#pragma once
#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "base/ring_queue.hpp"
#include "base/timer_wheel.hpp"
#include "broker/model/message.hpp"
#include "platform/store.hpp"

namespace ternmq::broker {

struct FullQueue;
struct Group;
struct Membership;
struct Session;

// One message for one recipient.
struct Delivery {
  MessageRef message;                // Null once a QoS 2 message only awaits PUBCOMP.
  Membership* membership = nullptr;  // Set while a shared group waits to hear what became of it.
  std::unique_ptr<std::vector<std::uint32_t>> several_ids;
  record::EntryId entry = 0;  // 0 unless it is stored.
  std::uint32_t only_id = 0;
  std::uint32_t group_order = 0;
  mqtt::PacketId packet_id{};
  mqtt::Qos qos = mqtt::Qos::at_most_once;
  bool retain = false;
  bool is_group_entry = false;  // It is in the queue of its membership's group, not of its session.
  bool is_from_scan = false;    // A retained message for a new subscription.

  void set_subscription_ids(std::span<const std::uint32_t> ids) {
    if (ids.size() > 1) {
      several_ids = std::make_unique<std::vector<std::uint32_t>>(ids.begin(), ids.end());
    } else if (!ids.empty()) {
      only_id = ids.front();
    }
  }

  [[nodiscard]] std::span<const std::uint32_t> subscription_ids() const {
    return several_ids != nullptr ? std::span{*several_ids} : std::span{&only_id, only_id != 0 ? 1U : 0U};
  }
};

// The owner of a backlog: exactly one of the two is set.
struct Recipient {
  Session* session = nullptr;
  Group* group = nullptr;
};

// Exists only while a backlog is, or lately was, under pressure or near its share, or holds a message that can expire.
struct BackpressureState : Timer {
  // It keeps up; it is behind, but reads; it is stuck, or far behind.
  enum class Phase : std::uint8_t { flowing, holding, shedding };

  Recipient recipient;
  Phase phase = Phase::flowing;
  Duration spent{};         // Of the budget for holding publishers, as of `at`.
  Duration spent_before{};  // What `spent` returns to if the recipient gets on.
  RunTime at;
  std::uint64_t taken_messages = 0;  // These two count what has left the queue since it last got on.
  std::uint64_t taken_bytes = 0;
  std::uint64_t added_bytes = 0;
  // The publishers that it may be holding, by shard, slot and generation, with the `added_bytes` of the next request.
  std::map<std::tuple<ShardIndex, std::uint32_t, std::uint32_t>, std::uint64_t> held;

  RunTime purge_at = never;
  RunTime purge_not_before;

  RunTime review_at = never;        // Other queues change what is left of a share.
  std::uint64_t full_at_bytes = 0;  // Not 0 while all shards refuse messages for these filters:
  std::vector<std::string> filters_announced_full;
  std::shared_ptr<const FullQueue> announced;
  std::uint64_t warning = 0;  // Its number, or 0.
  std::uint64_t warned_percent = 0;
  bool has_warned_of_refusals = false;
};

// What a backlog has added to one of the sums that all shards share.
struct Charge {
  std::uint64_t bytes = 0;
  std::uint32_t identity_key = 0;  // 0 for the sum of the queues that are not stored.
};

// The end of a backlog, which is on disk alone.
struct Spill {
  struct Amount {
    std::uint64_t count = 0;
    std::uint64_t bytes = 0;
    std::uint64_t payload_bytes = 0;

    void operator+=(const Amount& more) {
      *this = {count + more.count, bytes + more.bytes, payload_bytes + more.payload_bytes};
    }
  };

  void grow(record::EntryId first, record::EntryId last, Amount more, Mark mark) {
    range = {range.owner, std::min(range.after, first - 1), std::max(range.last, last)};
    amount += more;
    changed_in = mark;
  }

  query::Range range;
  Amount amount;
  std::uint64_t token = 0;         // Of the question that is under way, or 0.
  Mark changed_in = 0;             // The last batch that changed what the range has.
  std::uint32_t identity_key = 0;  // Of its `Charge`, while it is all that a session has: see `CompactQueues`.
  bool wants_purge = false;
};

struct DeliveryQueue {
  explicit DeliveryQueue(BlockPool* pool) : queue(pool) {}

  [[nodiscard]] std::uint64_t size() const { return queue.size() + (spill != nullptr ? spill->amount.count : 0); }
  [[nodiscard]] std::uint64_t bytes_in_memory() const { return bytes - (spill != nullptr ? spill->amount.bytes : 0); }
  [[nodiscard]] Spill::Amount amount() const { return {size(), bytes, payload_bytes}; }
  [[nodiscard]] bool empty() const { return queue.empty() && spill == nullptr; }
  [[nodiscard]] BackpressureState::Phase phase() const {
    return backpressure != nullptr ? backpressure->phase : BackpressureState::Phase::flowing;
  }

  // What a message counts towards a quota: its bytes and our bookkeeping.
  static std::uint64_t cost(std::size_t message_size) { return message_size + 96; }

  void push(Delivery delivery) {
    bytes += cost(delivery.message.size());
    payload_bytes += delivery.message.view().payload.size();
    queue.push_back(std::move(delivery));
  }

  Delivery pop() {
    subtract(queue.front());
    return queue.pop_front();
  }

  // The predicate must leave the delivery's message in place.
  template <typename Predicate>
  void remove_if(Predicate removes) {
    queue.remove_if([&](Delivery& delivery) {
      const bool removed = removes(delivery);
      if (removed) {
        subtract(delivery);
      }
      return removed;
    });
  }

  void subtract(const Delivery& delivery) {
    bytes -= cost(delivery.message.size());
    payload_bytes -= delivery.message.view().payload.size();
    if (backpressure != nullptr) {
      ++backpressure->taken_messages;
      backpressure->taken_bytes += cost(delivery.message.size());
    }
  }

  RingQueue<Delivery> queue;
  std::unique_ptr<Spill> spill;
  std::uint64_t bytes = 0;          // These two include the spill.
  std::uint64_t payload_bytes = 0;  // Mosquitto's quota counts these alone.
  std::unique_ptr<BackpressureState> backpressure;
  Charge charge;
};

}  // namespace ternmq::broker
