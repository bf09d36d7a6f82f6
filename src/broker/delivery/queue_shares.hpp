// How much of the disk, or of the memory, a queue may take.
#pragma once
#include "base/pinned.hpp"
#include "broker/delivery/shared_groups.hpp"

namespace ternmq::broker {

class MemoryBudget;
struct ShardContext;

// A queue may take only a part of what is left, so those who take much stop while there is still room for the others.
// A message counts in full for each of its recipients, but no sum counts for more than the store or the heap holds.
class QueueShares : Pinned {
 public:
  QueueShares(ShardContext& context, MemoryBudget& memory_budget) : context_(context), memory_budget_(memory_budget) {}

  // Of a queue whose publishers are refused at its share.
  struct Level {
    std::uint64_t percent = 0;  // Of the share that is used.
    bool is_heavy = false;      // This queue has a large part in that.
    bool is_full = false;
  };

  // Brings the shared sums up to date with the queue.
  [[nodiscard]] Level update(Recipient recipient, DeliveryQueue& backlog);
  // Of a stored queue with `own` bytes, of which its identity's sum still lacks `uncharged`.
  [[nodiscard]] Level stored_level(std::uint32_t key, std::uint64_t own, std::uint64_t uncharged, bool was_full) const;
  [[nodiscard]] std::uint32_t identity_key_of(Recipient recipient) const;
  void forget(DeliveryQueue& backlog) { charge(backlog, {}); }

  // Whether the queue may keep this much more in memory.
  [[nodiscard]] bool has_memory_for(Recipient recipient, const DeliveryQueue& backlog, std::size_t bytes) const;
  [[nodiscard]] bool has_parked_too_much(const Group& group) const;
  // A queue that is not stored ends its session at its share. A bridge has no client that would learn of that.
  [[nodiscard]] bool refuses_at_share(Recipient recipient) const;

 private:
  void charge(DeliveryQueue& backlog, Charge wanted);
  [[nodiscard]] std::uint64_t memory_left() const;
  [[nodiscard]] std::uint64_t memory_share() const;

  ShardContext& context_;
  MemoryBudget& memory_budget_;
};

}  // namespace ternmq::broker
