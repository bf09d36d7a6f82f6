#include "unikernel/virtio/virtio_device.hpp"

#include <algorithm>
#include <bit>

namespace ternmq::unikernel {
namespace {

constexpr std::uint8_t has_driver = 3;
constexpr std::uint8_t driver_is_ready = 4;
constexpr std::uint8_t features_agreed = 8;

constexpr std::uint64_t event_indices = std::uint64_t{1} << 29;
constexpr std::uint64_t version_1 = std::uint64_t{1} << 32;
// VIRTIO_F_ACCESS_PLATFORM needs no extra work: the IOMMU maps DMA addresses to the same physical ones.
constexpr std::uint64_t platform_addresses = std::uint64_t{1} << 33;

constexpr std::uint32_t queue_size_max = 1024;
constexpr std::uint32_t legacy_queue_size_max = 32768;

}  // namespace

std::expected<VirtioDevice, std::string_view> VirtioDevice::open(const VirtioLocation& place, ChooseFeatures choose,
                                                                 std::uint32_t cpus_to_wake) {
  VirtioDevice device;
  device.transport_ = std::visit([](const auto& it) { return open_transport(it); }, place.where);
  if (device.transport_ == nullptr) {
    return std::unexpected("has no registers that can be reached");
  }
  VirtioTransport& transport = *device.transport_;
  transport.set_status(0);
  if (!await_at_boot(std::chrono::seconds{5}, [&] { return transport.status() == 0; })) {
    return std::unexpected("does not reset");
  }
  device.cpus_that_wake_ = cpus_to_wake == 0 ? 0 : transport.route_interrupts(cpus_to_wake);
  device.settings_ = transport.settings();
  transport.set_status(1);
  transport.set_status(has_driver);
  if (!device.negotiate(choose)) {
    return std::unexpected("refuses the features that it offers");
  }
  return device;
}

bool VirtioDevice::negotiate(ChooseFeatures choose) {
  const std::uint64_t offered = transport_->offered_features();
  features_ = offered & (choose(offered) | event_indices | version_1 | platform_addresses);
  transport_->take_features(features_);
  if (!is_modern()) {
    return true;
  }
  transport_->set_status(has_driver | features_agreed);
  return (transport_->status() & features_agreed) != 0;
}

std::unique_ptr<Virtqueue> VirtioDevice::make_queue(std::uint16_t index, std::uint16_t cpu) {
  const std::uint32_t offered = transport_->select_queue(index);
  if (!std::has_single_bit(offered)) {
    return nullptr;
  }
  // A legacy device on PCI takes no other size than its own.
  const auto size = static_cast<std::uint16_t>(std::min(offered, is_modern() ? queue_size_max : legacy_queue_size_max));
  auto queue = std::make_unique<Virtqueue>(index, size, has(event_indices));
  if (cpu < cpus_that_wake_) {
    can_interrupt_ = transport_->let_queue_wake(cpu) && can_interrupt_;
  }
  transport_->enable_queue(*queue);
  return queue;
}

void VirtioDevice::start() const { transport_->set_status(transport_->status() | driver_is_ready); }

}  // namespace ternmq::unikernel
