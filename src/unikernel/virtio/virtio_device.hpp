// A virtio device of any kind: its reset, its features and its queues.
#pragma once
#include <cstdint>
#include <expected>
#include <memory>
#include <string_view>

#include "unikernel/virtio/virtio_transport.hpp"

namespace ternmq::unikernel {

// The steps are `open`, `make_queue` for each queue, and `start`.
class VirtioDevice {
 public:
  // Returns the features that the driver would like. Those that are not offered are left out.
  using ChooseFeatures = std::uint64_t (*)(std::uint64_t offered);

  // The error text continues the sentence "the device ...".
  [[nodiscard]] static std::expected<VirtioDevice, std::string_view> open(const VirtioLocation& place,
                                                                          ChooseFeatures choose,
                                                                          std::uint32_t cpus_to_wake);

  [[nodiscard]] bool is_modern() const { return transport_->is_modern(); }
  [[nodiscard]] bool has(std::uint64_t feature) const { return (features_ & feature) != 0; }
  // It can interrupt the CPUs below this number.
  [[nodiscard]] std::uint32_t cpus_that_wake() const { return cpus_that_wake_; }
  // Whether all queues that were given a CPU can wake it.
  [[nodiscard]] bool can_interrupt() const { return cpus_that_wake_ != 0 && can_interrupt_; }
  // The device-specific configuration registers.
  [[nodiscard]] const Registers& settings() const { return settings_; }

  static constexpr std::uint16_t no_cpu = 0xFFFF;
  // Null if it has no such queue.
  [[nodiscard]] std::unique_ptr<Virtqueue> make_queue(std::uint16_t index, std::uint16_t cpu = no_cpu);
  void start() const;

 private:
  [[nodiscard]] bool negotiate(ChooseFeatures choose);

  std::shared_ptr<VirtioTransport> transport_;
  bool can_interrupt_ = true;
  std::uint64_t features_ = 0;
  std::uint32_t cpus_that_wake_ = 0;
  Registers settings_;
};

}  // namespace ternmq::unikernel
