#include "platform/baremetal/disks.hpp"

#include "base/text.hpp"
#include "config/iso_image.hpp"
#include "platform/baremetal/nucleus.hpp"

namespace ternmq::metal {

std::string describe_serial(Bytes serial) {
  const std::string_view text = trim(to_text(serial).substr(0, to_text(serial).find('\0')));
  return text.empty() ? "" : ", serial " + quote(text);
}

std::string Disk::describe() const {
  return fmt::format("the {} ({})", device->name(), to_size_text(device->geometry().bytes));
}

Disks find_disks(std::span<const PciFunction> virtio_functions, Fibers& fibers) {
  constexpr std::size_t key_bytes = 512;
  Devices devices;
  for (const auto& [kind, add] :
       {std::pair{VirtioKind::block, &add_virtio_block}, {VirtioKind::scsi, &add_virtio_scsi}}) {
    for (const PciFunction function : of_kind(virtio_functions, kind)) {
      if (const auto added = add(function, fibers, devices); !added) {
        nucleus::refuse(fmt::format("the disk controller at {} {}", function.name(), added.error()));
      }
    }
  }
  Disks disks{.key = storage::parse_disk_key(to_text(nucleus::module_bytes(abi::Module::disk_key)))};
  for (auto& device : devices) {
    Disk disk{std::move(device)};
    std::vector<std::uint8_t> start(std::min<std::uint64_t>(64 * kib, disk.device->geometry().bytes));
    auto found = disk.device->read(0, start);
    if (const auto key = storage::parse_disk_key(to_text(start).substr(0, key_bytes))) {
      disks.key = disks.key ? disks.key : key;
    } else if (!config::is_iso(start)) {
      found = found ? storage::take(storage::Layout::find(*disk.device), disk.layout) : found;
      disk.fault = found ? "" : found.error().text;
      disks.all.push_back(std::move(disk));
    }
  }
  return disks;
}

}  // namespace ternmq::metal
