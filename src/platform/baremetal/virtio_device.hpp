// A virtio device on PCI, through the modern interface where it has one and else the legacy one.
#pragma once
#include <cstdint>
#include <expected>
#include <memory>
#include <string_view>

#include "platform/baremetal/pci.hpp"
#include "platform/baremetal/virtqueue.hpp"

namespace ternmq::metal {

inline constexpr std::uint16_t virtio_vendor = 0x1AF4;
enum class VirtioKind : std::uint8_t { network = 1, block = 2, entropy = 4, scsi = 8 };

std::vector<PciFunction> of_kind(std::span<const PciFunction> virtio_functions, VirtioKind kind);

// The steps are `open`, `make_queue` for each queue, and `start`.
class VirtioDevice {
 public:
  // Returns the features that the driver would like. Those that are not offered are left out.
  using ChooseFeatures = std::uint64_t (*)(std::uint64_t offered);

  // The error completes "the device ...".
  [[nodiscard]] static std::expected<VirtioDevice, std::string_view> open(PciFunction function, ChooseFeatures choose,
                                                                          std::uint32_t cpus_to_wake);

  [[nodiscard]] bool is_modern() const { return is_modern_; }
  [[nodiscard]] bool has(std::uint64_t feature) const { return (features_ & feature) != 0; }
  // It can interrupt the CPUs below this number.
  [[nodiscard]] std::uint32_t cpus_that_wake() const { return cpus_that_wake_; }
  // Whether all queues that were given a CPU can wake it.
  [[nodiscard]] bool can_interrupt() const { return cpus_that_wake_ != 0 && can_interrupt_; }
  // The fields of its own kind.
  [[nodiscard]] const Registers& settings() const { return settings_; }

  static constexpr std::uint16_t no_cpu = 0xFFFF;
  // Null if it has no such queue.
  [[nodiscard]] std::unique_ptr<Virtqueue> make_queue(std::uint16_t index, std::uint16_t cpu = no_cpu);
  void start() const;

 private:
  [[nodiscard]] bool map_modern(PciFunction function);
  [[nodiscard]] bool map_legacy(PciFunction function);
  [[nodiscard]] bool negotiate(ChooseFeatures choose);
  [[nodiscard]] std::uint8_t status() const;
  void set_status(std::uint8_t status) const;

  bool is_modern_ = false;
  bool can_interrupt_ = true;
  std::uint64_t features_ = 0;
  std::uint32_t cpus_that_wake_ = 0;
  Registers common_;
  Registers settings_;
  Registers doorbells_;
  std::uint32_t doorbells_bytes_ = 0;
  std::uint32_t doorbell_stride_ = 0;
};

}  // namespace ternmq::metal
