// A virtio device on PCI, through the modern interface where it has one and else the legacy one.
#include "unikernel/virtio/virtio_transport.hpp"

namespace ternmq::unikernel {
namespace {

// Offsets in the common structure: virtio 1.2, 4.1.4.3.
namespace modern {
constexpr std::size_t offered_word = 0;
constexpr std::size_t offered = 4;
constexpr std::size_t taken_word = 8;
constexpr std::size_t taken = 12;
constexpr std::size_t status = 20;
constexpr std::size_t queue = 22;
constexpr std::size_t queue_size = 24;
constexpr std::size_t queue_message = 26;
constexpr std::size_t queue_enabled = 28;
constexpr std::size_t queue_doorbell = 30;
constexpr std::size_t queue_descriptors = 32;
constexpr std::size_t queue_available_ring = 40;
constexpr std::size_t queue_used_ring = 48;
}  // namespace modern

// Offsets in the legacy interface: virtio 1.2, 4.1.4.10.
namespace legacy {
constexpr std::size_t offered = 0;
constexpr std::size_t taken = 4;
constexpr std::size_t queue_page = 8;
constexpr std::size_t queue_size = 12;
constexpr std::size_t queue = 14;
constexpr std::size_t doorbell = 16;
constexpr std::size_t status = 18;
constexpr std::size_t queue_message = 22;
constexpr std::size_t settings = 20;
constexpr std::size_t settings_with_messages = 24;
constexpr std::size_t bytes = 80;
}  // namespace legacy

bool set_msix_vector(Registers word, std::uint16_t cpu) {
  word.write<std::uint16_t>(0, cpu);
  return word.read<std::uint16_t>(0) == cpu;
}

class ModernPci final : public VirtioTransport {
 public:
  explicit ModernPci(const PciFunction& function) : function_(function) {}

  [[nodiscard]] bool map() {
    constexpr std::uint8_t vendors_own = 9;
    enum Part : std::uint8_t { common = 1, doorbells = 2, own_fields = 4 };
    std::array<std::optional<Registers>, own_fields + 1> parts;
    for (const unsigned at : function_.capabilities(vendors_own)) {
      const std::uint32_t part = function_.read(at + 3);
      if ((part != common && part != doorbells && part != own_fields) || parts[part]) {
        continue;
      }
      const std::uint32_t bytes = function_.read(at + 12);
      parts[part] = function_.map(function_.read(at + 4) & 0xFF, function_.read(at + 8), bytes);
      if (part == doorbells) {
        doorbells_bytes_ = bytes;
        doorbell_stride_ = function_.read(at + 16);
      }
    }
    common_ = parts[common].value_or(Registers());
    doorbells_ = parts[doorbells].value_or(Registers());
    settings_ = parts[own_fields].value_or(Registers());
    return parts[common] && parts[doorbells];
  }

  [[nodiscard]] bool is_modern() const override { return true; }
  [[nodiscard]] std::uint8_t status() const override { return common_.read<std::uint8_t>(modern::status); }
  void set_status(std::uint8_t status) override { common_.write<std::uint8_t>(modern::status, status); }
  std::uint32_t route_interrupts(std::uint32_t cpus) override { return function_.enable_msix(cpus); }
  [[nodiscard]] Registers settings() const override { return settings_; }

  std::uint64_t offered_features() override {
    return read_features(common_.from(modern::offered_word), common_.from(modern::offered));
  }
  void take_features(std::uint64_t features) override {
    write_features(common_.from(modern::taken_word), common_.from(modern::taken), features);
  }

  std::uint32_t select_queue(std::uint16_t index) override {
    common_.write<std::uint16_t>(modern::queue, index);
    doorbell_ = common_.read<std::uint16_t>(modern::queue_doorbell) * std::size_t{doorbell_stride_};
    return doorbell_ + 2 <= doorbells_bytes_ ? common_.read<std::uint16_t>(modern::queue_size) : 0;
  }

  bool let_queue_wake(std::uint16_t cpu) override { return set_msix_vector(common_.from(modern::queue_message), cpu); }

  void enable_queue(Virtqueue& queue) override {
    common_.write<std::uint16_t>(modern::queue_size, queue.size());
    common_.write_halves(modern::queue_descriptors, queue.descriptors_address());
    common_.write_halves(modern::queue_available_ring, queue.available_ring_address());
    common_.write_halves(modern::queue_used_ring, queue.used_ring_address());
    common_.write<std::uint16_t>(modern::queue_enabled, 1);
    queue.set_doorbell(doorbells_.from(doorbell_));
  }

 private:
  PciFunction function_;
  Registers common_;
  Registers settings_;
  Registers doorbells_;
  std::uint32_t doorbells_bytes_ = 0;
  std::uint32_t doorbell_stride_ = 0;
  std::size_t doorbell_ = 0;  // The selected queue's offset in `doorbells_`.
};

class LegacyPci final : public VirtioTransport {
 public:
  LegacyPci(const PciFunction& function, Registers common) : function_(function), common_(common) {}

  [[nodiscard]] bool is_modern() const override { return false; }
  [[nodiscard]] std::uint8_t status() const override { return common_.read<std::uint8_t>(legacy::status); }
  void set_status(std::uint8_t status) override { common_.write<std::uint8_t>(legacy::status, status); }
  std::uint32_t route_interrupts(std::uint32_t cpus) override { return messages_ = function_.enable_msix(cpus); }
  [[nodiscard]] Registers settings() const override {
    return common_.from(messages_ != 0 ? legacy::settings_with_messages : legacy::settings);
  }

  std::uint64_t offered_features() override { return common_.read(legacy::offered); }
  void take_features(std::uint64_t features) override {
    common_.write(legacy::taken, static_cast<std::uint32_t>(features));
  }

  std::uint32_t select_queue(std::uint16_t index) override {
    common_.write<std::uint16_t>(legacy::queue, index);
    return common_.read<std::uint16_t>(legacy::queue_size);
  }

  bool let_queue_wake(std::uint16_t cpu) override { return set_msix_vector(common_.from(legacy::queue_message), cpu); }

  void enable_queue(Virtqueue& queue) override {
    common_.write(legacy::queue_page, static_cast<std::uint32_t>(queue.descriptors_address() / abi::page_bytes));
    queue.set_doorbell(common_.from(legacy::doorbell));
  }

 private:
  PciFunction function_;
  Registers common_;
  std::uint32_t messages_ = 0;
};

}  // namespace

std::shared_ptr<VirtioTransport> open_transport(const PciFunction& function) {
  function.enable();
  if (auto transport = std::make_shared<ModernPci>(function); transport->map()) {
    return transport;
  }
  const auto common = function.map(0, 0, legacy::bytes);
  return common ? std::make_shared<LegacyPci>(function, *common) : nullptr;
}

}  // namespace ternmq::unikernel
