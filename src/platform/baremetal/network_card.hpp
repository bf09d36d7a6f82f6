// A virtio network card, with a pair of queues for each CPU as far as it has them.
#pragma once
#include <expected>
#include <memory>
#include <string>
#include <vector>

#include "platform/baremetal/net_queues.hpp"
#include "platform/baremetal/virtio_device.hpp"

namespace ternmq::metal {

class NetworkCard : Pinned {
 public:
  // The buffers take about `memory_bytes`. The error completes "the network card ...".
  [[nodiscard]] static std::expected<std::unique_ptr<NetworkCard>, std::string_view> open(PciFunction function,
                                                                                          std::uint32_t cpus,
                                                                                          std::size_t memory_bytes);
  explicit NetworkCard(const VirtioDevice& device) : device_(device) {}

  [[nodiscard]] const net::Nic::Facts& facts() const { return facts_; }
  // What the host advises, or 0.
  [[nodiscard]] std::uint16_t mtu() const;
  [[nodiscard]] bool has_link() const;
  [[nodiscard]] bool can_interrupt() const { return device_.can_interrupt(); }
  [[nodiscard]] std::string describe() const;

  // Null for a CPU that has none.
  [[nodiscard]] ReceiveQueue* receive_queue(std::uint32_t cpu) {
    return cpu < receiving_.size() ? receiving_[cpu].get() : nullptr;
  }
  [[nodiscard]] TransmitQueue& transmit_queue(std::uint32_t cpu) { return *transmitting_[cpu % transmitting_.size()]; }

 private:
  [[nodiscard]] bool add_pair(std::size_t memory_bytes);
  [[nodiscard]] bool use_all_pairs();
  void hear_all_groups();
  bool command(std::uint8_t subject, std::uint8_t verb, Bytes value);

  VirtioDevice device_;
  net::Nic::Facts facts_;
  std::vector<std::unique_ptr<ReceiveQueue>> receiving_;
  std::vector<std::unique_ptr<TransmitQueue>> transmitting_;
  std::unique_ptr<Virtqueue> control_;
};

}  // namespace ternmq::metal
