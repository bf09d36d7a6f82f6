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

#include "base/containers/ring_queue.hpp"
#include "base/containers/timer_wheel.hpp"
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
  Membership* membership = nullptr;  // Set until the outcome has been reported to its shared group.
  std::unique_ptr<std::vector<std::uint32_t>> several_ids;
  record::EntryId entry = 0;  // 0 unless it is stored.
  std::uint32_t only_id = 0;
  std::uint32_t group_order = 0;
  mqtt::PacketId packet_id{};
  mqtt::Qos qos = mqtt::Qos::at_most_once;
  bool retain = false;
  bool is_group_entry = false;  // `entry` belongs to the shared group's stored queue, not the session's.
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

// Exists only while a backlog is, or recently was, behind or near its share, or while it holds a message that can
// expire.
struct BackpressureState : Timer {
  // flowing: the recipient keeps up. holding: it is behind but still reads, so its publishers may be held. shedding: it
  // is stuck or far behind, so its QoS 0 messages are dropped.
  enum class Phase : std::uint8_t { flowing, holding, shedding };

  Recipient recipient;
  Phase phase = Phase::flowing;
  Duration spent{};         // How much of `hold_budget_ms` is used, as of `at`.
  Duration spent_before{};  // What `spent` is reset to when the recipient makes progress.
  RunTime at;
  std::uint64_t taken_messages = 0;  // This and `taken_bytes`: dequeued since the last progress.
  std::uint64_t taken_bytes = 0;
  std::uint64_t added_bytes = 0;
  // The publishers that it may be holding, by shard, slot and generation. The value is the `added_bytes` at which to
  // request the next hold.
  std::map<std::tuple<ShardIndex, std::uint32_t, std::uint32_t>, std::uint64_t> held;

  RunTime purge_at = never;
  RunTime purge_not_before;

  RunTime review_at = never;        // When to check the share again, since other queues change what is left of it.
  std::uint64_t full_at_bytes = 0;  // Not 0 while all shards refuse messages for these filters:
  std::vector<std::string> filters_announced_full;
  std::shared_ptr<const FullQueue> announced;
  std::uint64_t warning = 0;  // The number of its `QueueWarning`, or 0.
  std::uint64_t warned_percent = 0;
  bool has_warned_of_refusals = false;
};

// The bytes that a backlog has added to a broker-wide total: its identity's disk usage, or the memory of unstored
// queues.
struct Charge {
  std::uint64_t bytes = 0;
  std::uint32_t identity_key = 0;  // 0 for the sum of the queues that are not stored.
};

// The tail of a backlog, which is only on disk.
struct Spill {
  struct Amount {
    std::uint64_t count = 0;
    std::uint64_t bytes = 0;
    std::uint64_t payload_bytes = 0;

    void operator+=(const Amount& more) {
      *this = {count + more.count, bytes + more.bytes, payload_bytes + more.payload_bytes};
    }
  };

  void grow(record::EntryId first, record::EntryId last, Amount more, BatchSeq mark) {
    range = {range.owner, std::min(range.after, first - 1), std::max(range.last, last)};
    amount += more;
    changed_in = mark;
  }

  query::Range range;
  Amount amount;
  std::uint64_t token = 0;         // Identifies the pending storage read, or 0.
  BatchSeq changed_in = 0;         // The last journal batch that changed the range's entries.
  std::uint32_t identity_key = 0;  // From its `Charge`, while the queue is compact: see `CompactQueues`.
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
