// Makes outgoing TCP connections. Each attempt has its own thread, since getaddrinfo blocks.
#pragma once
#include <memory>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "daemon/os/descriptor.hpp"
#include "platform/machine.hpp"

namespace ternmq::host {

class Dialer : Pinned {
 public:
  struct DialResult {
    DialId id{};
    Descriptor socket{-1};
    Endpoint remote;
    std::string failure;  // If there is no socket.
  };

  // The eventfd is signalled when an attempt ends.
  explicit Dialer(const Descriptor& wake_event);

  void dial(DialId id, const std::string& host, std::uint16_t port, const std::string& source);
  [[nodiscard]] std::vector<DialResult> take_outcomes();

 private:
  struct ResultQueue;

  std::shared_ptr<ResultQueue> result_queue_;  // An attempt may outlast the shard.
};

}  // namespace ternmq::host
