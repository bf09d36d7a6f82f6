#include "broker/transport/fair_queue.hpp"

#include "base/bytes.hpp"

namespace ternmq::broker {

Origin origin_of(const Address& address) {
  const Bytes bytes = address.bytes;
  std::uint64_t number = address.is_v4() ? 1U << 24 : 0;  // This bit is shifted to bit 56, above any IPv6 prefix.
  for (const std::uint8_t byte : address.is_v4() ? bytes.last(4) : bytes.first(7)) {
    number = number << 8 | byte;
  }
  return Origin{number};
}

void FairQueue::push(const Entry& entry) {
  const auto place = entries_.emplace(std::pair(entry.origin, ++pushes_), entry).first;
  TERNMQ_ASSERT(by_slot_.emplace(entry.connection.slot, place).second);
  count(entry.origin, 1);
}

void FairQueue::erase(ConnectionId connection) {
  if (const auto found = by_slot_.find(connection.slot); found != by_slot_.end()) {
    count(found->second->second.origin, -1);
    entries_.erase(found->second);
    by_slot_.erase(found);
  }
}

void FairQueue::count(Origin origin, int change) {
  std::uint32_t& count = counts_[origin];
  by_count_.erase({count, origin});
  count += change;
  if (count != 0) {
    by_count_.emplace(count, origin);
  } else {
    counts_.erase(origin);
  }
}

std::size_t FairQueue::count_of(Origin origin) const {
  const auto found = counts_.find(origin);
  return found == counts_.end() ? 0 : found->second;
}

Origin FairQueue::next_origin() {
  const auto next = counts_.upper_bound(last_turn_);
  return last_turn_ = (next == counts_.end() ? counts_.begin() : next)->first;
}

const FairQueue::Entry& FairQueue::oldest_of(Origin origin) const { return entries_.lower_bound({origin, 0})->second; }

const FairQueue::Entry& FairQueue::newest_of(Origin origin) const {
  return std::prev(entries_.lower_bound({origin, UINT64_MAX}))->second;
}

const FairQueue::Entry* FairQueue::victim_for(Origin newcomer, RunTime too_old) const {
  if (empty()) {
    return nullptr;
  }
  const auto& [most, origin] = *by_count_.rbegin();
  if (const Entry& oldest = oldest_of(origin); oldest.since <= too_old) {
    return &oldest;
  }
  // Evicting the newest wastes the least work.
  return most > count_of(newcomer) + 1 ? &newest_of(origin) : nullptr;
}

}  // namespace ternmq::broker
