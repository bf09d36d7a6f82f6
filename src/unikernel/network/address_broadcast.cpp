#include "unikernel/network/address_broadcast.hpp"

#include <algorithm>
#include <mutex>

#include "config/validate/networking.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {

AddressBroadcast::AddressBroadcast(const config::Config& config, std::uint32_t shard_count, ConsoleLog& log)
    : config_(config), log_(log), seen_(shard_count) {}

void AddressBroadcast::post(const net::Addresses& addresses) {
  {
    const std::scoped_lock guard(lock_);
    addresses_ = addresses;
    ++version_;
  }
  for (ShardIndex shard = 0; shard < seen_.size(); ++shard) {
    kernel::wake(abi::Program::broker, shard);
  }
}

net::Addresses AddressBroadcast::read(ShardIndex self) {
  const std::scoped_lock guard(lock_);
  seen_[self] = version_;
  const std::array own{addresses_.own(net::Scope::ipv4), addresses_.own(net::Scope::ipv6)};
  if (std::ranges::count(seen_, seen_[self]) == std::ssize(seen_) && std::exchange(announced_, own) != own) {
    announce();
  }
  return addresses_;
}

void AddressBroadcast::announce() {
  std::string addresses;
  std::string places;
  for (const net::Ip& own : announced_) {
    if (own == net::Ip{}) {
      continue;
    }
    const Address address = net::to_address(own);
    addresses += (addresses.empty() ? "" : " or ") + to_string(address);
    for (const config::Listener& listener : config_.listeners) {
      if (config::listens_on(listener, address)) {
        places += fmt::format("{} {} ({})", places.empty() ? "" : ",",
                              to_string(Endpoint{address, static_cast<std::uint16_t>(listener.port)}),
                              listener.transport == config::Transport::tls ? "TLS" : "plain");
      }
    }
  }
  if (addresses.empty()) {
    log_.print(LogLevel::warning, "the machine has lost its address, and cannot serve clients until it gets one");
  } else if (!places.empty()) {
    kernel::call(abi::Call::mark_serving);
    log_.announce("TERNMQ READY" + places);
  } else if (awaits_other_ip_version()) {
    log_.print(LogLevel::notice, "no listener is bound to {}; waiting for an address of the other IP version",
               addresses);
  } else {
    log_.print(LogLevel::error, "no listener is bound to this machine's address {}; fix: remove bind, and pack again",
               addresses);
  }
}

bool AddressBroadcast::awaits_other_ip_version() const {
  const auto& [own4, own6] = announced_;
  return std::ranges::any_of(config_.listeners, [&](const config::Listener& listener) {
    return (own4 == net::Ip{} && config::serves_family(listener, config::Family::ipv4)) ||
           (own6 == net::Ip{} && config::serves_family(listener, config::Family::ipv6));
  });
}

}  // namespace ternmq::unikernel
