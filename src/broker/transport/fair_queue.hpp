// A queue of connections, grouped by source address and served round-robin between sources.
#pragma once
#include <map>
#include <set>

#include "base/address.hpp"
#include "base/time.hpp"
#include "platform/machine.hpp"

namespace ternmq::broker {

// An IPv4 address, or an IPv6 /56, which is what one site usually has.
enum class SourcePrefix : std::uint64_t {};
[[nodiscard]] SourcePrefix source_prefix_of(const Address& address);

// There is no limit per source, so clients behind one NAT may fill the queue while no other source competes.
class FairQueue {
 public:
  struct Entry {
    ConnectionId connection;
    SourcePrefix source{};
    RunTime since;
  };

  // The connection must not be queued already.
  void push(const Entry& entry);
  // Does nothing if it is not there.
  void erase(ConnectionId connection);

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] std::size_t count_of(SourcePrefix source) const;

  // Round-robin. The queue must not be empty.
  [[nodiscard]] SourcePrefix next_source();
  // The source must have an entry.
  [[nodiscard]] const Entry& oldest_of(SourcePrefix source) const;
  [[nodiscard]] const Entry& newest_of(SourcePrefix source) const;

  // Picks an entry to evict for a new connection, from the source with the most entries: its oldest if that was queued
  // by `too_old`, or else its newest if the new connection's source has at least two fewer entries. Otherwise null.
  [[nodiscard]] const Entry* victim_for(SourcePrefix newcomer, RunTime too_old) const;

 private:
  using Entries = std::map<std::pair<SourcePrefix, std::uint64_t>, Entry>;

  void count(SourcePrefix source, int change);

  Entries entries_;
  std::map<std::uint32_t, Entries::iterator> by_slot_;
  std::map<SourcePrefix, std::uint32_t> counts_;
  std::set<std::pair<std::uint32_t, SourcePrefix>> by_count_;
  std::uint64_t pushes_ = 0;
  SourcePrefix last_turn_{};
};

}  // namespace ternmq::broker
