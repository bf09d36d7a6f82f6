// Passes the machine's addresses from the first shard to the others, and announces them once all have them.
#pragma once
#include <atomic>
#include <optional>
#include <vector>

#include "net/wire/types.hpp"
#include "platform/machine.hpp"
#include "unikernel/sys/console_log.hpp"

namespace ternmq::unikernel {

class AddressBroadcast : Pinned {
 public:
  AddressBroadcast(const config::Config& config, std::uint32_t shard_count, ConsoleLog& log);

  // Called by the first shard, which is the one that obtains addresses.
  void post(const net::Addresses& addresses);
  // The addresses, if they were posted since this shard last asked.
  [[nodiscard]] std::optional<net::Addresses> take_update(ShardIndex self) {
    return seen_[self] == version_.load(std::memory_order_acquire) ? std::nullopt : std::optional(read(self));
  }

 private:
  net::Addresses read(ShardIndex self);
  void announce();
  [[nodiscard]] bool awaits_other_ip_version() const;

  const config::Config& config_;
  ConsoleLog& log_;
  SpinLock lock_;
  net::Addresses addresses_;
  std::array<net::Ip, 2> announced_;  // IPv4 and IPv6. A link-local address is not announced as ready.
  std::atomic<std::uint32_t> version_ = 0;
  std::vector<std::uint32_t> seen_;
};

}  // namespace ternmq::unikernel
