#include "broker/transport/fair_queue.hpp"

#include "base/bytes.hpp"

namespace ternmq::broker {

SourcePrefix source_prefix_of(const Address& address) {
  const Bytes bytes = address.bytes;
  std::uint64_t number = address.is_v4() ? 1U << 24 : 0;  // This bit is shifted to bit 56, above any IPv6 prefix.
  for (const std::uint8_t byte : address.is_v4() ? bytes.last(4) : bytes.first(7)) {
    number = number << 8 | byte;
  }
  return SourcePrefix{number};
}

void FairQueue::push(const Entry& entry) {
  const auto place = entries_.emplace(std::pair(entry.source, ++pushes_), entry).first;
  TERNMQ_ASSERT(by_slot_.emplace(entry.connection.slot, place).second);
  count(entry.source, 1);
}

void FairQueue::erase(ConnectionId connection) {
  if (const auto found = by_slot_.find(connection.slot); found != by_slot_.end()) {
    count(found->second->second.source, -1);
    entries_.erase(found->second);
    by_slot_.erase(found);
  }
}

void FairQueue::count(SourcePrefix source, int change) {
  std::uint32_t& count = counts_[source];
  by_count_.erase({count, source});
  count += change;
  if (count != 0) {
    by_count_.emplace(count, source);
  } else {
    counts_.erase(source);
  }
}

std::size_t FairQueue::count_of(SourcePrefix source) const {
  const auto found = counts_.find(source);
  return found == counts_.end() ? 0 : found->second;
}

SourcePrefix FairQueue::next_source() {
  const auto next = counts_.upper_bound(last_turn_);
  return last_turn_ = (next == counts_.end() ? counts_.begin() : next)->first;
}

const FairQueue::Entry& FairQueue::oldest_of(SourcePrefix source) const {
  return entries_.lower_bound({source, 0})->second;
}

const FairQueue::Entry& FairQueue::newest_of(SourcePrefix source) const {
  return std::prev(entries_.lower_bound({source, UINT64_MAX}))->second;
}

const FairQueue::Entry* FairQueue::victim_for(SourcePrefix newcomer, RunTime too_old) const {
  if (empty()) {
    return nullptr;
  }
  const auto& [most, source] = *by_count_.rbegin();
  if (const Entry& oldest = oldest_of(source); oldest.since <= too_old) {
    return &oldest;
  }
  // Evicting the newest wastes the least work.
  return most > count_of(newcomer) + 1 ? &newest_of(source) : nullptr;
}

}  // namespace ternmq::broker
