#include "platform/baremetal/address_board.hpp"

#include <algorithm>
#include <mutex>

#include "config/networking.hpp"
#include "platform/baremetal/nucleus.hpp"

namespace ternmq::metal {

AddressBoard::AddressBoard(const config::Config& config, std::uint32_t shard_count, ConsoleLog& log)
    : config_(config), log_(log), seen_(shard_count) {}

void AddressBoard::post(const net::Addressing& addressing) {
  {
    const std::scoped_lock guard(lock_);
    addressing_ = addressing;
    ++version_;
  }
  for (ShardIndex shard = 0; shard < seen_.size(); ++shard) {
    nucleus::wake(abi::Program::broker, shard);
  }
}

net::Addressing AddressBoard::read(ShardIndex self) {
  const std::scoped_lock guard(lock_);
  seen_[self] = version_;
  if (std::ranges::count(seen_, seen_[self]) == std::ssize(seen_) &&
      std::exchange(announced_, addressing_.address) != addressing_.address) {
    announce();
  }
  return addressing_;
}

void AddressBoard::announce() {
  if (announced_ == net::Ipv4{}) {
    log_.print(LogLevel::warning, "the machine has lost its address, and serves nobody until it gets one");
    return;
  }
  const Address address = net::to_address(announced_);
  std::string places;
  for (const config::Listener& listener : config_.listeners) {
    if (listens_on(listener, announced_)) {
      places += fmt::format("{} {} ({})", places.empty() ? "" : ",",
                            to_string(Endpoint{address, static_cast<std::uint16_t>(listener.port)}),
                            listener.transport == config::Transport::tls ? "TLS" : "plain");
    }
  }
  if (places.empty()) {
    log_.print(LogLevel::error, "no listener is bound to this machine's address {}; fix: remove bind, and pack again",
               to_string(address));
    return;
  }
  nucleus::call(abi::Call::mark_serving);
  log_.announce("TERNMQ READY" + places);
}

bool listens_on(const config::Listener& listener, net::Ipv4 address) {
  const auto covers = [&](const std::string& bound) {
    const auto parsed = parse_address(bound);
    // There is no resolver, so a host name is taken to mean this machine.
    return parsed ? *parsed == net::to_address(address) || *parsed == Address::v4({}) : bound != config::loopback_host;
  };
  return config::is_reachable_without_host(listener) &&
         (listener.bind.empty() || std::ranges::any_of(listener.bind, covers));
}

}  // namespace ternmq::metal
