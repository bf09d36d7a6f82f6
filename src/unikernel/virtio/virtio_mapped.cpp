// The virtio-mmio transport (virtio 1.2, section 4.2), in its modern and its legacy version.
#include "unikernel/virtio/virtio_transport.hpp"

namespace ternmq::unikernel {
namespace {

namespace mapped {
constexpr std::size_t version = 0x04;
constexpr std::size_t offered = 0x10;
constexpr std::size_t offered_word = 0x14;
constexpr std::size_t taken = 0x20;
constexpr std::size_t taken_word = 0x24;
constexpr std::size_t legacy_page_bytes = 0x28;
constexpr std::size_t queue = 0x30;
constexpr std::size_t queue_size_max = 0x34;
constexpr std::size_t queue_size = 0x38;
constexpr std::size_t legacy_queue_alignment = 0x3C;
constexpr std::size_t legacy_queue_page = 0x40;
constexpr std::size_t queue_enabled = 0x44;
constexpr std::size_t doorbell = 0x50;
constexpr std::size_t acknowledgement = 0x64;
constexpr std::size_t status = 0x70;
constexpr std::size_t queue_descriptors = 0x80;
constexpr std::size_t queue_available_ring = 0x90;
constexpr std::size_t queue_used_ring = 0xA0;
constexpr std::size_t settings = 0x100;
}  // namespace mapped

class MappedTransport final : public VirtioTransport {
 public:
  explicit MappedTransport(const VirtioLocation::Mapped& place)
      : registers_(place.registers), line_(place.line), is_modern_(registers_.read(mapped::version) >= 2) {}

  [[nodiscard]] bool is_modern() const override { return is_modern_; }
  [[nodiscard]] std::uint8_t status() const override {
    return static_cast<std::uint8_t>(registers_.read(mapped::status));
  }
  void set_status(std::uint8_t status) override { registers_.write(mapped::status, status); }
  [[nodiscard]] Registers settings() const override { return registers_.from(mapped::settings); }

  std::uint32_t route_interrupts(std::uint32_t /*cpus*/) override {
    kernel::call(abi::Call::route_line, line_);
    return 1;
  }

  std::uint64_t offered_features() override {
    const std::uint64_t all = read_features(registers_.from(mapped::offered_word), registers_.from(mapped::offered));
    return is_modern_ ? all : static_cast<std::uint32_t>(all);
  }
  void take_features(std::uint64_t features) override {
    write_features(registers_.from(mapped::taken_word), registers_.from(mapped::taken), features);
  }

  std::uint32_t select_queue(std::uint16_t index) override {
    registers_.write(mapped::queue, index);
    return registers_.read(mapped::queue_size_max);
  }

  bool let_queue_wake(std::uint16_t /*cpu*/) override { return true; }

  void enable_queue(Virtqueue& queue) override {
    registers_.write(mapped::queue_size, queue.size());
    if (is_modern_) {
      registers_.write_halves(mapped::queue_descriptors, queue.descriptors_address());
      registers_.write_halves(mapped::queue_available_ring, queue.available_ring_address());
      registers_.write_halves(mapped::queue_used_ring, queue.used_ring_address());
      registers_.write(mapped::queue_enabled, 1);
    } else {
      registers_.write(mapped::legacy_page_bytes, abi::page_bytes);
      registers_.write(mapped::legacy_queue_alignment, abi::page_bytes);
      registers_.write(mapped::legacy_queue_page,
                       static_cast<std::uint32_t>(queue.descriptors_address() / abi::page_bytes));
    }
    queue.set_doorbell(registers_.from(mapped::doorbell), registers_.from(mapped::acknowledgement));
  }

 private:
  Registers registers_;
  std::uint32_t line_;
  bool is_modern_;
};

}  // namespace

std::shared_ptr<VirtioTransport> open_transport(const VirtioLocation::Mapped& mapped) {
  return std::make_shared<MappedTransport>(mapped);
}

}  // namespace ternmq::unikernel
