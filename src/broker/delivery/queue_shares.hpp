// How much of the disk, or of the memory, a queue may take.
#pragma once
#include "base/pinned.hpp"
#include "broker/delivery/shared_groups.hpp"

namespace ternmq::broker {

class MemoryBudget;
struct ShardContext;

// A queue may take only part of what is still free, so large queues stop growing while there is room for the others. A
// message counts in full for each of its recipients, but each total is capped at what the store or the heap really
// holds.
class QueueShares : Pinned {
 public:
  QueueShares(ShardContext& context, MemoryBudget& memory_budget) : context_(context), memory_budget_(memory_budget) {}

  // How full a queue's share is. Only for queues that make publishes be refused when they are full.
  struct Level {
    std::uint64_t percent = 0;  // How much of the share is used.
    bool is_heavy = false;      // This queue accounts for at least a sixteenth of that.
    bool is_full = false;
  };

  // Updates the broker-wide totals with the queue's current size.
  [[nodiscard]] Level update(Recipient recipient, DeliveryQueue& backlog);
  // The level of a stored queue of `own` bytes, of which `uncharged` are not yet in its identity's total.
  [[nodiscard]] Level stored_level(std::uint32_t key, std::uint64_t own, std::uint64_t uncharged, bool was_full) const;
  [[nodiscard]] std::uint32_t identity_key_of(Recipient recipient) const;
  void forget(DeliveryQueue& backlog) { charge(backlog, {}); }

  // Whether the queue may keep this much more in memory.
  [[nodiscard]] bool has_memory_for(Recipient recipient, const DeliveryQueue& backlog, std::size_t bytes) const;
  [[nodiscard]] bool keeps_too_much_for_offline(const Group& group) const;
  // Whether publishes are refused when the queue reaches its share: true for stored queues and bridges. Any other queue
  // ends its session instead, which on a bridge no client would notice.
  [[nodiscard]] bool refuses_at_share(Recipient recipient) const;

 private:
  void charge(DeliveryQueue& backlog, Charge wanted);
  [[nodiscard]] std::uint64_t memory_left() const;
  [[nodiscard]] std::uint64_t memory_share() const;

  ShardContext& context_;
  MemoryBudget& memory_budget_;
};

}  // namespace ternmq::broker
