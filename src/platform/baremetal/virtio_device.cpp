#include "platform/baremetal/virtio_device.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "platform/baremetal/nucleus.hpp"

namespace ternmq::metal {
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
constexpr std::size_t queue_offers = 40;
constexpr std::size_t queue_returns = 48;
}  // namespace modern

// 4.1.4.10.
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

constexpr std::uint8_t has_driver = 3;
constexpr std::uint8_t driver_is_ready = 4;
constexpr std::uint8_t features_agreed = 8;

constexpr std::uint64_t event_indices = std::uint64_t{1} << 29;
constexpr std::uint64_t version_1 = std::uint64_t{1} << 32;
// With no IOMMU switched on, the platform's addresses are the physical ones.
constexpr std::uint64_t platform_addresses = std::uint64_t{1} << 33;

constexpr std::uint16_t queue_size_max = 1024;

}  // namespace

std::vector<PciFunction> of_kind(std::span<const PciFunction> virtio_functions, VirtioKind kind) {
  std::vector<PciFunction> found;
  std::ranges::copy_if(virtio_functions, std::back_inserter(found), [&](PciFunction function) {
    constexpr std::uint32_t first_modern_id = 0x1040;
    const std::uint32_t id = function.read(2);
    return (id >= first_modern_id ? id - first_modern_id : function.read(0x2E)) == std::to_underlying(kind);
  });
  return found;
}

std::expected<VirtioDevice, std::string_view> VirtioDevice::open(PciFunction function, ChooseFeatures choose,
                                                                 std::uint32_t cpus_to_wake) {
  VirtioDevice device;
  function.enable();
  device.is_modern_ = device.map_modern(function);
  if (!device.is_modern_ && !device.map_legacy(function)) {
    return std::unexpected("has no registers that can be reached");
  }
  device.set_status(0);
  const RunTime patience = nucleus::run_time() + std::chrono::seconds{5};
  while (device.status() != 0) {
    if (nucleus::run_time() > patience) {
      return std::unexpected("does not reset");
    }
  }
  device.cpus_that_wake_ = cpus_to_wake == 0 ? 0 : function.route_messages(cpus_to_wake);
  if (!device.is_modern_) {
    device.settings_ =
        device.common_.from(device.cpus_that_wake_ != 0 ? legacy::settings_with_messages : legacy::settings);
  }
  device.set_status(1);
  device.set_status(has_driver);
  if (!device.negotiate(choose)) {
    return std::unexpected("refuses the features that it offers");
  }
  return device;
}

bool VirtioDevice::map_modern(PciFunction function) {
  constexpr std::uint8_t vendors_own = 9;
  enum Part : std::uint8_t { common = 1, doorbells = 2, own_fields = 4 };
  std::array<std::optional<Registers>, own_fields + 1> parts;
  for (const unsigned at : function.capabilities(vendors_own)) {
    const std::uint32_t part = function.read(at + 3);
    if ((part != common && part != doorbells && part != own_fields) || parts[part]) {
      continue;
    }
    const std::uint32_t bytes = function.read(at + 12);
    parts[part] = function.map(function.read(at + 4) & 0xFF, function.read(at + 8), bytes);
    if (part == doorbells) {
      doorbells_bytes_ = bytes;
      doorbell_stride_ = function.read(at + 16);
    }
  }
  common_ = parts[common].value_or(Registers());
  doorbells_ = parts[doorbells].value_or(Registers());
  settings_ = parts[own_fields].value_or(Registers());
  return parts[common] && parts[doorbells];
}

bool VirtioDevice::map_legacy(PciFunction function) {
  const auto registers = function.map(0, 0, legacy::bytes);
  common_ = registers.value_or(Registers());
  return registers.has_value();
}

bool VirtioDevice::negotiate(ChooseFeatures choose) {
  std::uint64_t offered = is_modern_ ? 0 : common_.read<std::uint32_t>(legacy::offered);
  for (std::uint32_t word = 0; is_modern_ && word < 2; ++word) {
    common_.write<std::uint32_t>(modern::offered_word, word);
    offered |= std::uint64_t{common_.read<std::uint32_t>(modern::offered)} << 32 * word;
  }
  features_ = offered & (choose(offered) | event_indices | version_1 | platform_addresses);
  if (!is_modern_) {
    common_.write<std::uint32_t>(legacy::taken, static_cast<std::uint32_t>(features_));
    return true;
  }
  for (std::uint32_t word = 0; word < 2; ++word) {
    common_.write<std::uint32_t>(modern::taken_word, word);
    common_.write<std::uint32_t>(modern::taken, static_cast<std::uint32_t>(features_ >> 32 * word));
  }
  set_status(has_driver | features_agreed);
  return (status() & features_agreed) != 0;
}

std::unique_ptr<Virtqueue> VirtioDevice::make_queue(std::uint16_t index, std::uint16_t cpu) {
  common_.write<std::uint16_t>(is_modern_ ? modern::queue : legacy::queue, index);
  const auto offered = common_.read<std::uint16_t>(is_modern_ ? modern::queue_size : legacy::queue_size);
  const std::size_t doorbell =
      is_modern_ ? common_.read<std::uint16_t>(modern::queue_doorbell) * std::size_t{doorbell_stride_} : 0;
  if (!std::has_single_bit(offered) || (is_modern_ && doorbell + 2 > doorbells_bytes_)) {
    return nullptr;
  }
  const std::uint16_t size = is_modern_ ? std::min(offered, queue_size_max) : offered;
  auto queue = std::make_unique<Virtqueue>(index, size, has(event_indices));
  if (cpu < cpus_that_wake_) {
    const std::size_t message = is_modern_ ? modern::queue_message : legacy::queue_message;
    common_.write<std::uint16_t>(message, cpu);
    can_interrupt_ = can_interrupt_ && common_.read<std::uint16_t>(message) == cpu;
  }
  if (is_modern_) {
    common_.write<std::uint16_t>(modern::queue_size, size);
    common_.write_halves(modern::queue_descriptors, queue->descriptors_address());
    common_.write_halves(modern::queue_offers, queue->offers_address());
    common_.write_halves(modern::queue_returns, queue->returns_address());
    common_.write<std::uint16_t>(modern::queue_enabled, 1);
    queue->set_doorbell(doorbells_.from(doorbell));
  } else {
    common_.write<std::uint32_t>(legacy::queue_page,
                                 static_cast<std::uint32_t>(queue->descriptors_address() / abi::page_bytes));
    queue->set_doorbell(common_.from(legacy::doorbell));
  }
  return queue;
}

void VirtioDevice::start() const { set_status(status() | driver_is_ready); }

std::uint8_t VirtioDevice::status() const {
  return common_.read<std::uint8_t>(is_modern_ ? modern::status : legacy::status);
}

void VirtioDevice::set_status(std::uint8_t status) const {
  common_.write<std::uint8_t>(is_modern_ ? modern::status : legacy::status, status);
}

}  // namespace ternmq::metal
