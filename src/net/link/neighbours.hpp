// The cache for ARP and neighbour discovery: the MAC of each IP address, and when to probe it again.
#pragma once
#include <optional>
#include <vector>

#include "base/containers/hash_index.hpp"
#include "base/containers/ring_queue.hpp"
#include "base/containers/slab.hpp"
#include "base/containers/timer_wheel.hpp"
#include "net/wire/types.hpp"

namespace ternmq::net {

class Neighbours : Pinned {
 public:
  static constexpr std::size_t hosts_max = 4096;

  class Listener : Pinned {
   public:
    virtual ~Listener() = default;
    virtual void ask_for(const Ip& address) = 0;
    // The address has stopped answering. A gateway is still probed afterwards, and this is called once for each outage.
    virtual void on_silent(const Ip& address, bool is_gateway) = 0;
  };

  explicit Neighbours(Listener& listener) : listener_(listener) {}

  // Gateways are asked for at the next `advance`, kept fresh, and never evicted.
  void set_gateways(const std::vector<Ip>& addresses, RunTime now);
  // Sends a request if the address is not in the cache.
  [[nodiscard]] std::optional<Mac> resolve(const Ip& address, RunTime now);
  // Only a sender that `concerns_us` gets a new entry. Returns whether the address was being waited for.
  bool learn(const Ip& address, const Mac& mac, bool concerns_us, RunTime now);
  // For an advertisement without the override flag. It counts if it has the cached MAC or none, or if the cached one
  // has stopped answering.
  void confirm(const Ip& address, const std::optional<Mac>& mac, RunTime now);
  [[nodiscard]] bool has_mac_of(const Ip& address) const;
  // Whether a gateway has stopped answering.
  [[nodiscard]] bool is_silent(const Ip& address) const;

  void advance(RunTime now);
  [[nodiscard]] RunTime next_deadline() const { return timers_.next_deadline(); }

 private:
  struct Entry : Timer {
    Entry(Id<Entry> own_id, const Ip& own_address) : id(own_id), address(own_address) {}

    Id<Entry> id;
    Ip address;
    std::optional<Mac> mac;
    std::uint8_t questions = 0;  // Since the last answer.
    bool is_gateway = false;
    bool was_used = false;
  };

  [[nodiscard]] Entry* find(const Ip& address) const;
  Entry& add(const Ip& address);
  Entry& add_host(const Ip& address);
  void remove(Id<Entry> id);
  void ask(Entry& entry, RunTime now);
  void on_timer(Entry& entry, RunTime now);

  Listener& listener_;
  TimerWheel timers_;
  Slab<Entry> entries_;
  HashIndex<Entry> index_;
  RingQueue<Id<Entry>> hosts_;  // Oldest first. Some are gone, or have become gateways.
  std::vector<Id<Entry>> gateways_;
};

}  // namespace ternmq::net
