// The machine's disks, and what each holds.
#pragma once
#include "base/log.hpp"
#include "platform/baremetal/request_queue.hpp"
#include "storage/disk/layout.hpp"
#include "storage/encryption.hpp"

namespace ternmq::metal {

using Devices = std::vector<std::unique_ptr<storage::BlockDevice>>;

// Each adds what the function has. An error completes "the device ...".
[[nodiscard]] std::expected<void, std::string_view> add_virtio_block(PciFunction function, Fibers& fibers,
                                                                     Devices& devices);
[[nodiscard]] std::expected<void, std::string_view> add_virtio_scsi(PciFunction function, Fibers& fibers,
                                                                    Devices& devices);

// As in: , serial "vol-1". Empty if there is none.
[[nodiscard]] std::string describe_serial(Bytes serial);

struct Disk {
  std::unique_ptr<storage::BlockDevice> device;
  std::optional<storage::Layout> layout;  // If it is one of ours.
  std::string fault;                      // Why it cannot be used, though it may be.

  [[nodiscard]] std::string describe() const;
};

struct Disks {
  std::vector<Disk> all;  // Without those that hold the key or an ISO image.
  std::optional<storage::DiskKey> key;
};

// The key comes from the ISO, or else from a disk that starts with it.
[[nodiscard]] Disks find_disks(std::span<const PciFunction> virtio_functions, Fibers& fibers);

}  // namespace ternmq::metal
