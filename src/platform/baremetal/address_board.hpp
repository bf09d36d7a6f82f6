// Passes the machine's address from the first shard to the others, and announces it once all of them have it.
#pragma once
#include <atomic>
#include <optional>
#include <vector>

#include "net/types.hpp"
#include "platform/baremetal/console_log.hpp"
#include "platform/machine.hpp"

namespace ternmq::metal {

class AddressBoard : Pinned {
 public:
  AddressBoard(const config::Config& config, std::uint32_t shard_count, ConsoleLog& log);

  // For the first shard, which is the one to learn of an address.
  void post(const net::Addressing& addressing);
  // What was posted since this shard last asked.
  [[nodiscard]] std::optional<net::Addressing> take_news(ShardIndex self) {
    return seen_[self] == version_.load(std::memory_order_acquire) ? std::nullopt : std::optional(read(self));
  }

 private:
  net::Addressing read(ShardIndex self);
  void announce();

  const config::Config& config_;
  ConsoleLog& log_;
  SpinLock lock_;
  net::Addressing addressing_;
  net::Ipv4 announced_{};
  std::atomic<std::uint32_t> version_ = 0;
  std::vector<std::uint32_t> seen_;
};

// Whether the listener's `bind` lets it serve on this address.
[[nodiscard]] bool listens_on(const config::Listener& listener, net::Ipv4 address);

}  // namespace ternmq::metal
