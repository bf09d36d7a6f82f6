// The driver of Intel's 8254x and 82574 cards, in the plain mode that they share: one queue each way, and no offloads.
#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <utility>

#include "base/assert.hpp"
#include "unikernel/bus/dma.hpp"
#include "unikernel/drivers/nic_device.hpp"
#include "unikernel/sys/spin_lock.hpp"

namespace ternmq::unikernel {
namespace {

namespace intel {
constexpr std::uint16_t vendor = 0x8086;
// The 82544GC, 82540EM, 82545EM, 82574L and 82583V.
constexpr auto models = std::to_array<std::uint16_t>({0x100C, 0x100E, 0x100F, 0x10D3, 0x150C});
constexpr std::uint16_t first_express_model = 0x10D3;

constexpr std::size_t control = 0x0000;
constexpr std::size_t status = 0x0008;
constexpr std::size_t interrupt_causes = 0x00C0;
constexpr std::size_t unmask = 0x00D0;
constexpr std::size_t mask = 0x00D8;
constexpr std::size_t receive_control = 0x0100;
constexpr std::size_t transmit_control = 0x0400;
constexpr std::size_t transmit_gaps = 0x0410;
constexpr std::size_t receive_ring = 0x2800;
constexpr std::size_t transmit_ring = 0x3800;
constexpr std::size_t own_address = 0x5400;
constexpr std::size_t window_bytes = 0x6000;
}  // namespace intel

// A descriptor ring, with one buffer for each descriptor.
class IntelRing {
 public:
  static constexpr std::size_t buffer_bytes = 2 * kib;

  struct Descriptor {
    std::uint64_t address;
    std::uint64_t facts;  // The length, and from bit 32 the status, whose lowest bit means done.
  };

  IntelRing(Registers registers, std::uint32_t count)
      : registers_(registers),
        descriptors_(reinterpret_cast<Descriptor*>(take_dma_memory(count * sizeof(Descriptor)).data()), count),
        buffers_(take_dma_memory(count * buffer_bytes)) {
    registers_.write_halves(0x00, physical_address(descriptors_.data()));
    registers_.write(0x08, static_cast<std::uint32_t>(descriptors_.size_bytes()));
    registers_.write(0x10, 0);
    hand_over_up_to(0);
  }

  // Positions only increase, and are taken modulo the ring's size.
  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(descriptors_.size()); }
  [[nodiscard]] MutableBytes buffer(std::uint32_t position) const {
    return buffers_.subspan(position % size() * buffer_bytes, buffer_bytes);
  }
  [[nodiscard]] std::uint64_t facts(std::uint32_t position) const {
    return std::atomic_ref(descriptors_[position % size()].facts).load(std::memory_order_acquire);
  }
  [[nodiscard]] bool is_done(std::uint32_t position) const { return (facts(position) >> 32 & 1) != 0; }

  void prepare(std::uint32_t position, std::uint64_t facts) {
    descriptors_[position % size()] = {physical_address(buffer(position).data()), facts};
  }
  void hand_over_up_to(std::uint32_t position) const { registers_.write(0x18, position % size()); }

 private:
  Registers registers_;
  std::span<Descriptor> descriptors_;
  MutableBytes buffers_;
};

class IntelReceiveQueue final : public ReceiveQueue {
 public:
  IntelReceiveQueue(Registers nic, std::uint32_t count, bool can_interrupt)
      : nic_(nic), ring_(nic.from(intel::receive_ring), count), can_interrupt_(can_interrupt) {}

  [[nodiscard]] bool has_frame() const override { return next_ != offered_ && ring_.is_done(next_); }

  std::optional<net::IncomingFrame> next() override {
    constexpr std::uint64_t ends_frame = std::uint64_t{2} << 32;
    constexpr std::uint64_t line_errors = std::uint64_t{0x97} << 40;
    if (!has_frame()) {
      return std::nullopt;
    }
    const std::uint64_t facts = ring_.facts(next_);
    const Bytes buffer = ring_.buffer(next_++);
    const bool begins_frame = !std::exchange(is_inside_frame_, (facts & ends_frame) == 0);
    const bool is_whole = begins_frame && (facts & (ends_frame | line_errors)) == ends_frame;
    return net::IncomingFrame{buffer.first(is_whole ? std::min<std::size_t>(facts & 0xFFFF, buffer.size()) : 0)};
  }

  // One descriptor is always left unused, or a full ring would look empty.
  void refill() override {
    for (; offered_ - next_ < ring_.size() - 1; ++offered_) {
      ring_.prepare(offered_, 0);
    }
    ring_.hand_over_up_to(offered_);
  }

  bool ask_for_interrupt() override {
    constexpr std::uint32_t frame_came = 1 << 7;
    if (can_interrupt_ && !has_frame()) {
      std::ignore = nic_.read(intel::interrupt_causes);  // This clears them.
      nic_.write(intel::unmask, frame_came);
      is_unmasked_ = true;
    }
    return !has_frame();
  }

  void decline_interrupts() override {
    if (std::exchange(is_unmasked_, false)) {
      nic_.write(intel::mask, UINT32_MAX);
    }
  }

 private:
  Registers nic_;
  IntelRing ring_;
  bool can_interrupt_;
  bool is_unmasked_ = false;
  bool is_inside_frame_ = false;
  std::uint32_t next_ = 0;
  std::uint32_t offered_ = 0;
};

class IntelTransmitQueue final : public TransmitQueue {
 public:
  IntelTransmitQueue(Registers nic, std::uint32_t count) : ring_(nic.from(intel::transmit_ring), count) {}

  bool add(const net::OutgoingFrame& frame) override {
    constexpr std::uint64_t ends_adds_crc_and_reports = 0x0B << 24;
    const std::scoped_lock guard(lock_);
    while (oldest_ != next_ && ring_.is_done(oldest_)) {
      ++oldest_;
    }
    if (next_ - oldest_ == ring_.size() - 1) {
      return false;
    }
    std::uint8_t* const start = ring_.buffer(next_).data();
    std::uint8_t* end = copy_bytes(start, frame.headers);
    for (const Bytes piece : frame.payload) {
      TERNMQ_ASSERT(static_cast<std::size_t>(end - start) + piece.size() <= IntelRing::buffer_bytes);  // By the MTU.
      end = copy_bytes(end, piece);
    }
    ring_.prepare(next_++, ends_adds_crc_and_reports | static_cast<std::uint64_t>(end - start));
    return true;
  }

  void send_added() override {
    const std::scoped_lock guard(lock_);
    ring_.hand_over_up_to(next_);
  }

 private:
  SpinLock lock_;
  IntelRing ring_;
  std::uint32_t oldest_ = 0;
  std::uint32_t next_ = 0;
};

class IntelNic final : public NicDevice {
 public:
  explicit IntelNic(Registers registers) : registers_(registers) {}

  [[nodiscard]] std::uint16_t mtu() const override { return 1500; }
  [[nodiscard]] bool has_link() const override { return (registers_.read(intel::status) & 2) != 0; }

 private:
  Registers registers_;
};

// During the reset, the NIC loads its MAC address from its EEPROM.
bool reset_intel_nic(Registers nic) {
  using namespace std::chrono_literals;
  constexpr std::uint32_t reset = 1 << 26;
  constexpr std::uint32_t link_up = 1 << 6;
  constexpr std::uint32_t forced_speed_and_duplex = 3 << 11;
  constexpr std::uint32_t address_is_valid = 1U << 31;
  nic.write(intel::mask, UINT32_MAX);
  nic.write(intel::control, nic.read(intel::control) | reset);
  const RunTime settled = kernel::run_time() + 20ms;  // Its registers must not be read before then.
  if (!await_at_boot(2s, [&] {
        return kernel::run_time() >= settled && (nic.read(intel::control) & reset) == 0 &&
               (nic.read(intel::own_address + 4) & address_is_valid) != 0;
      })) {
    return false;
  }
  nic.write(intel::mask, UINT32_MAX);
  nic.write(intel::control, (nic.read(intel::control) | link_up) & ~forced_speed_and_duplex);
  return true;
}

}  // namespace

bool is_e1000(const PciFunction& function) {
  return function.vendor() == intel::vendor && std::ranges::count(intel::models, function.model()) != 0;
}

OpenedNic open_e1000(const PciFunction& function, std::size_t memory_bytes) {
  constexpr std::uint32_t receives_all_multicast_strips_crc = 1 << 1 | 1 << 4 | 1 << 15 | 1 << 26;
  constexpr std::uint32_t transmits_padded = 1 << 1 | 1 << 3 | 15 << 4 | 63 << 12;
  constexpr std::uint32_t gaps_on_copper = 8 | 8 << 10 | 6 << 20;
  function.enable();
  const auto registers = function.map(0, 0, intel::window_bytes);
  if (!registers) {
    return std::unexpected("has no registers that can be reached");
  }
  if (!reset_intel_nic(*registers)) {
    return std::unexpected("does not reset, or has no MAC address");
  }
  auto nic = std::make_unique<IntelNic>(*registers);
  nic->model = function.model() >= intel::first_express_model ? "e1000e" : "e1000";
  nic->can_interrupt = function.enable_msi();
  for (std::size_t i = 0; i < nic->facts.mac.size(); ++i) {
    nic->facts.mac[i] = static_cast<std::uint8_t>(registers->read(intel::own_address + i / 4 * 4) >> i % 4 * 8);
  }
  const auto count = static_cast<std::uint32_t>(
      std::clamp<std::size_t>(std::bit_floor(memory_bytes / 2 / IntelRing::buffer_bytes), 64, 1024));
  nic->receiving.push_back(std::make_unique<IntelReceiveQueue>(*registers, count, nic->can_interrupt));
  nic->transmitting.push_back(std::make_unique<IntelTransmitQueue>(*registers, count));
  registers->write(intel::transmit_gaps, gaps_on_copper);
  registers->write(intel::transmit_control, transmits_padded);
  registers->write(intel::receive_control, receives_all_multicast_strips_crc);
  nic->receiving.front()->refill();
  return nic;
}

}  // namespace ternmq::unikernel
