#include "unikernel/storage/disks.hpp"

#include "base/text.hpp"
#include "config/blob/iso_image.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {

std::string Disk::describe() const {
  return fmt::format("the {} ({})", device->name(), to_size_text(device->geometry().bytes));
}

std::string Disk::content() const {
  return layout ? "ternmq" : describe_foreign(*device) + (fault.empty() ? "" : "; " + fault);
}

Disks find_disks(const Hardware& hardware, Fibers& fibers) {
  constexpr std::size_t key_bytes = 512;
  Disks disks{.key = storage::parse_disk_key(to_text(kernel::module_bytes(abi::Module::disk_key)))};
  Devices devices;
  const auto note = [&](const std::string& place, const Added& added) {
    if (!added) {
      disks.faults.push_back(fmt::format("the disk controller at {} {}", place, added.error()));
    }
  };
  for (const auto& [kind, add] :
       {std::pair{VirtioKind::block, &add_virtio_block}, {VirtioKind::scsi, &add_virtio_scsi}}) {
    for (const VirtioLocation& place : hardware.virtio_of(kind)) {
      note(place.name, add(place, fibers, devices));
    }
  }
  for (const PciFunction& function : hardware.pci) {
    if (const std::uint32_t kind = function.kind(); kind == nvme_kind || kind == ahci_kind) {
      note(function.name(), (kind == nvme_kind ? add_nvme : add_ahci)(function, fibers, devices));
    }
  }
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

}  // namespace ternmq::unikernel
