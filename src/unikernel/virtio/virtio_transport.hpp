// Access to a virtio device's common registers, through modern PCI, legacy PCI or MMIO.
#pragma once
#include <memory>

#include "unikernel/bus/hardware.hpp"
#include "unikernel/virtio/virtqueue.hpp"

namespace ternmq::unikernel {

class VirtioTransport : Pinned {
 public:
  virtual ~VirtioTransport() = default;

  [[nodiscard]] virtual bool is_modern() const = 0;
  [[nodiscard]] virtual std::uint8_t status() const = 0;
  virtual void set_status(std::uint8_t status) = 0;
  // Called once, after the reset. Returns how many of those CPUs it can wake.
  [[nodiscard]] virtual std::uint32_t route_interrupts(std::uint32_t cpus) = 0;
  // The device-specific configuration registers.
  [[nodiscard]] virtual Registers settings() const = 0;

  [[nodiscard]] virtual std::uint64_t offered_features() = 0;
  virtual void take_features(std::uint64_t features) = 0;

  // Returns the queue's largest size, or 0 if there is no such queue. The next two functions apply to this queue.
  [[nodiscard]] virtual std::uint32_t select_queue(std::uint16_t index) = 0;
  [[nodiscard]] virtual bool let_queue_wake(std::uint16_t cpu) = 0;
  virtual void enable_queue(Virtqueue& queue) = 0;

 protected:
  // The 64 feature bits pass through one 32-bit register, a half at a time.
  static std::uint64_t read_features(Registers half, Registers word) {
    half.write(0, 0);
    const std::uint64_t low = word.read(0);
    half.write(0, 1);
    return low | std::uint64_t{word.read(0)} << 32;
  }

  static void write_features(Registers half, Registers word, std::uint64_t features) {
    for (const std::uint32_t index : {1U, 0U}) {
      half.write(0, index);
      word.write(0, static_cast<std::uint32_t>(features >> 32 * index));
    }
  }
};

// Null if it has no registers that can be reached.
[[nodiscard]] std::shared_ptr<VirtioTransport> open_transport(const PciFunction& function);
[[nodiscard]] std::shared_ptr<VirtioTransport> open_transport(const VirtioLocation::Mapped& mapped);

}  // namespace ternmq::unikernel
