// The ARP table: which card has which address, and when to ask again.
#pragma once
#include <optional>
#include <vector>

#include "base/hash_index.hpp"
#include "base/ring_queue.hpp"
#include "base/slab.hpp"
#include "base/timer_wheel.hpp"
#include "net/types.hpp"

namespace ternmq::net {

class Neighbours : Pinned {
 public:
  static constexpr std::size_t hosts_max = 4096;

  class Listener : Pinned {
   public:
    virtual ~Listener() = default;
    virtual void ask_for(Ipv4 address) = 0;
    // A gateway is asked on and on, and this is said once for each silence.
    virtual void on_silent(Ipv4 address, bool is_gateway) = 0;
  };

  explicit Neighbours(Listener& listener) : listener_(listener) {}

  // The routes' gateways are asked for at the next `advance`, kept fresh, and never evicted.
  void set_gateways(const std::vector<Route>& routes, RunTime now);
  // Asks for an address that is new to it.
  [[nodiscard]] std::optional<Mac> resolve(Ipv4 address, RunTime now);
  // Only a sender that `concerns_us` gets a new entry. Returns whether the address was being waited for.
  bool learn(Ipv4 address, const Mac& mac, bool concerns_us, RunTime now);

  void advance(RunTime now);
  [[nodiscard]] RunTime next_deadline() const { return timers_.next_deadline(); }

 private:
  struct Entry : Timer {
    Entry(Id<Entry> own_id, Ipv4 own_address) : id(own_id), address(own_address) {}

    Id<Entry> id;
    Ipv4 address;
    std::optional<Mac> mac;
    std::uint8_t questions = 0;  // Since the last answer.
    bool is_gateway = false;
    bool was_used = false;
  };

  [[nodiscard]] Entry* find(Ipv4 address) const;
  Entry& add(Ipv4 address);
  Entry& add_host(Ipv4 address);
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
