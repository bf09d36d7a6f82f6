// The virtio-net driver, with a queue pair for each CPU if the device has enough.
#include <algorithm>

#include "unikernel/bus/dma.hpp"
#include "unikernel/virtio/net_queues.hpp"
#include "unikernel/virtio/virtio_device.hpp"

namespace ternmq::unikernel {
namespace {

// Virtio 1.2, 5.1.3.
namespace feature {
constexpr std::uint64_t offloads_checksums = 1 << 0;
constexpr std::uint64_t checks_checksums = 1 << 1;
constexpr std::uint64_t mtu = 1 << 3;
constexpr std::uint64_t mac = 1 << 5;
constexpr std::uint64_t joins_segments = 1 << 7;
constexpr std::uint64_t joins_segments6 = 1 << 8;
constexpr std::uint64_t offloads_segmentation = 1 << 11;
constexpr std::uint64_t offloads_segmentation6 = 1 << 12;
constexpr std::uint64_t merges_buffers = 1 << 15;
constexpr std::uint64_t link_status = 1 << 16;
constexpr std::uint64_t control_queue = 1 << 17;
constexpr std::uint64_t receive_modes = 1 << 18;
constexpr std::uint64_t many_queues = 1 << 22;
constexpr std::uint64_t any_layout = 1 << 27;
}  // namespace feature

constexpr std::size_t status_offset = 6;
constexpr std::size_t pairs_offset = 8;
constexpr std::size_t mtu_offset = 10;

// A feature may be accepted only together with those that it depends on.
std::uint64_t choose_features(std::uint64_t offered) {
  using namespace feature;
  const auto with = [&](std::uint64_t needed, std::uint64_t it) { return (offered & needed) == needed ? it : 0; };
  return offloads_checksums | checks_checksums | mtu | mac | merges_buffers | link_status | control_queue | any_layout |
         with(offloads_checksums, offloads_segmentation | offloads_segmentation6) |
         with(checks_checksums | merges_buffers, joins_segments | joins_segments6) |
         with(control_queue, many_queues | receive_modes);
}

class VirtioNic final : public NicDevice {
 public:
  explicit VirtioNic(VirtioDevice device) : device_(std::move(device)) {}

  [[nodiscard]] bool start(std::uint32_t cpus, std::size_t memory_bytes);

  [[nodiscard]] std::uint16_t mtu() const override {
    return device_.has(feature::mtu) ? device_.settings().read<std::uint16_t>(mtu_offset) : std::uint16_t{0};
  }
  [[nodiscard]] bool has_link() const override {
    return !device_.has(feature::link_status) || (device_.settings().read<std::uint16_t>(status_offset) & 1) != 0;
  }

 private:
  [[nodiscard]] bool add_pair(std::size_t memory_bytes);
  [[nodiscard]] bool use_all_pairs();
  void receive_all_multicast();
  bool command(std::uint8_t subject, std::uint8_t verb, Bytes value);

  VirtioDevice device_;
  std::unique_ptr<Virtqueue> control_;
};

bool VirtioNic::start(std::uint32_t cpus, std::size_t memory_bytes) {
  model = device_.is_modern() ? "modern virtio-net" : "legacy virtio-net";
  facts = {.offloads_checksums = device_.has(feature::offloads_checksums),
           .offloads_segmentation = device_.has(feature::offloads_segmentation),
           .offloads_segmentation6 = device_.has(feature::offloads_segmentation6)};
  for (std::size_t i = 0; i < facts.mac.size(); ++i) {
    facts.mac[i] = device_.settings().read<std::uint8_t>(i);
  }
  const std::uint32_t offered_pairs =
      device_.has(feature::many_queues) ? device_.settings().read<std::uint16_t>(pairs_offset) : 1;
  constexpr std::size_t pair_bytes_min = 512 * kib;
  const auto affordable = static_cast<std::uint32_t>(std::min<std::size_t>(memory_bytes / pair_bytes_min, cpus));
  const std::uint32_t pairs = std::max(1U, std::min({offered_pairs, device_.cpus_that_wake(), affordable}));
  while (receiving.size() < pairs) {
    if (!add_pair(std::max(memory_bytes / pairs, pair_bytes_min))) {
      return false;
    }
  }
  if (pairs > 1 || device_.has(feature::receive_modes)) {
    control_ = device_.make_queue(static_cast<std::uint16_t>(2 * offered_pairs));
  }
  device_.start();
  can_interrupt = device_.can_interrupt();
  receive_all_multicast();
  if (pairs > 1 && !use_all_pairs()) {
    receiving.resize(1);
    transmitting.resize(1);
  }
  for (const auto& queue : receiving) {
    queue->refill();
  }
  return true;
}

bool VirtioNic::add_pair(std::size_t memory_bytes) {
  const auto cpu = static_cast<std::uint16_t>(receiving.size());
  auto in = device_.make_queue(static_cast<std::uint16_t>(2 * cpu), cpu);
  auto out = device_.make_queue(static_cast<std::uint16_t>(2 * cpu + 1));
  if (in == nullptr || out == nullptr) {
    return false;
  }
  const bool merges = device_.has(feature::merges_buffers);
  const Framing framing{.header_bytes = device_.is_modern() || merges ? 12U : 10U,
                        .header_has_own_descriptor = !device_.is_modern() && !device_.has(feature::any_layout),
                        .merges_buffers = merges};
  receiving.push_back(std::make_unique<VirtioReceiveQueue>(std::move(in), framing, memory_bytes / 2));
  const std::size_t transmit_bytes = std::min(memory_bytes / 2, mib) / abi::page_bytes * abi::page_bytes;
  transmitting.push_back(std::make_unique<VirtioTransmitQueue>(std::move(out), framing, transmit_bytes));
  return true;
}

bool VirtioNic::use_all_pairs() {
  constexpr std::uint8_t queue_commands = 4;
  constexpr std::uint8_t set_pairs = 0;
  return command(queue_commands, set_pairs,
                 std::array<std::uint8_t, 2>{static_cast<std::uint8_t>(receiving.size()), 0});
}

// IPv6 finds its neighbours by multicast. A card that has no receive modes filters nothing.
void VirtioNic::receive_all_multicast() {
  constexpr std::uint8_t mode_commands = 0;
  constexpr std::uint8_t all_multicast = 1;
  if (device_.has(feature::receive_modes)) {
    command(mode_commands, all_multicast, std::array<std::uint8_t, 1>{1});
  }
}

bool VirtioNic::command(std::uint8_t subject, std::uint8_t verb, Bytes value) {
  if (control_ == nullptr) {
    return false;
  }
  constexpr std::uint8_t no_answer = 0xFF;
  const MutableBytes bytes = take_dma_memory(value.size() + 3);
  *copy_bytes(copy_bytes(bytes.data(), std::array{subject, verb}), value) = no_answer;
  const std::array<Virtqueue::Piece, 3> pieces{
      {{bytes.first(2)}, {bytes.subspan(2, value.size())}, {bytes.last(1), true}}};
  control_->offer(pieces, 0);
  if (control_->publish()) {
    control_->ring();
  }
  // A timeout counts as success: a slow device will still carry out the command.
  if (!control_->await_done()) {
    return true;
  }
  std::ignore = control_->take_done();
  return bytes.back() == 0;
}

}  // namespace

OpenedNic open_virtio_nic(const VirtioLocation& place, std::uint32_t cpus, std::size_t memory_bytes) {
  const auto device = VirtioDevice::open(place, choose_features, cpus);
  if (!device) {
    return std::unexpected(device.error());
  }
  if (!device->has(feature::mac)) {
    return std::unexpected("has no MAC address");
  }
  auto nic = std::make_unique<VirtioNic>(*device);
  if (!nic->start(cpus, memory_bytes)) {
    return std::unexpected("lacks a queue that it advertises");
  }
  return nic;
}

}  // namespace ternmq::unikernel
