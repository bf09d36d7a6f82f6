// Connections that stand in line, grouped by where they come from.
#pragma once
#include <map>
#include <set>

#include "base/address.hpp"
#include "base/time.hpp"
#include "platform/machine.hpp"

namespace ternmq::broker {

// An IPv4 address, or an IPv6 /56, which is what one site usually has.
enum class Origin : std::uint64_t {};
[[nodiscard]] Origin origin_of(const Address& address);

// No origin has a limit of its own, so a NAT may fill the line while nobody else wants a place.
class FairQueue {
 public:
  struct Entry {
    ConnectionId connection;
    Origin origin{};
    RunTime since;
  };

  // The connection must not be in the line.
  void push(const Entry& entry);
  // Does nothing if it is not there.
  void erase(ConnectionId connection);

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] std::size_t count_of(Origin origin) const;

  // The origins take turns. The line must not be empty.
  [[nodiscard]] Origin next_origin();
  // The origin must have an entry.
  [[nodiscard]] const Entry& oldest_of(Origin origin) const;
  [[nodiscard]] const Entry& newest_of(Origin origin) const;

  // Who gives way to a newcomer: one of the origin with the most entries, if that one came before `too_old`, or if the
  // newcomer's origin has fewer. Null if nobody does.
  [[nodiscard]] const Entry* victim_for(Origin newcomer, RunTime too_old) const;

 private:
  using Entries = std::map<std::pair<Origin, std::uint64_t>, Entry>;

  void count(Origin origin, int change);

  Entries entries_;
  std::map<std::uint32_t, Entries::iterator> by_slot_;
  std::map<Origin, std::uint32_t> counts_;
  std::set<std::pair<std::uint32_t, Origin>> by_count_;
  std::uint64_t pushes_ = 0;
  Origin last_turn_{};
};

}  // namespace ternmq::broker
