// The machine's disks, and what each holds.
#pragma once
#include "base/log.hpp"
#include "storage/disk/layout.hpp"
#include "storage/encryption.hpp"
#include "unikernel/drivers/disk_drivers.hpp"

namespace ternmq::unikernel {

inline constexpr std::string_view several_disks_text =
    "more than one ternmq disk is attached; detach all but the one to use";

struct Disk {
  std::unique_ptr<storage::BlockDevice> device;
  std::optional<storage::Layout> layout;  // Set if it is a ternmq disk.
  std::string fault;                      // Why it cannot be used. It may still be a ternmq disk.

  [[nodiscard]] std::string describe() const;
  // Continues the sentence "it holds ...".
  [[nodiscard]] std::string content() const;
};

struct Disks {
  std::vector<Disk> all;  // Without those that hold the key or an ISO image.
  std::optional<storage::DiskKey> key;
  std::vector<std::string> faults;  // One for each controller that cannot be used.
};

// The key comes from the ISO, or else from a disk that starts with it.
[[nodiscard]] Disks find_disks(const Hardware& hardware, Fibers& fibers);

}  // namespace ternmq::unikernel
