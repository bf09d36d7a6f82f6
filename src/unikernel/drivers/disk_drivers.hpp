// The disk drivers, and what they share. Each runs one request at a time, through its own DMA buffer.
#pragma once
#include "storage/volume/block_device.hpp"
#include "unikernel/bus/hardware.hpp"
#include "unikernel/sys/fibers.hpp"

namespace ternmq::unikernel {

inline constexpr std::string_view disk_kinds = "virtio-blk, virtio-scsi, NVMe or SATA (AHCI)";
inline constexpr std::uint32_t nvme_kind = 0x01'08'02;
inline constexpr std::uint32_t ahci_kind = 0x01'06'01;

inline constexpr std::size_t disks_max = 64;
inline constexpr std::size_t disk_piece_bytes_max = 256 * kib;

using Devices = std::vector<std::unique_ptr<storage::BlockDevice>>;
// The error text continues the sentence "the disk controller ...".
using Added = std::expected<void, std::string_view>;

// Each adds the disks that the controller has.
[[nodiscard]] Added add_virtio_block(const VirtioLocation& place, Fibers& fibers, Devices& devices);
[[nodiscard]] Added add_virtio_scsi(const VirtioLocation& place, Fibers& fibers, Devices& devices);
[[nodiscard]] Added add_nvme(const PciFunction& function, Fibers& fibers, Devices& devices);
[[nodiscard]] Added add_ahci(const PciFunction& function, Fibers& fibers, Devices& devices);

// Waits for `is_done`. False after a timeout of one minute.
[[nodiscard]] bool await_disk(Fibers& fibers, bool can_interrupt, const Fibers::Condition& is_done);

// Returns a suffix such as `, serial "vol-1"`, or nothing if the disk has no serial number.
[[nodiscard]] std::string describe_serial(Bytes serial);
// A disk whose sectors have another size than 512 or 4096 bytes counts as empty.
void set_size(storage::Geometry& geometry, std::uint64_t sectors, std::uint64_t sector_bytes);

template <typename Number>
Number little_endian_at(Bytes bytes, std::size_t offset) {
  Number number = 0;
  std::memcpy(&number, bytes.subspan(offset, sizeof(Number)).data(), sizeof(Number));
  return number;
}

// Calls `transfer(offset, piece)` for pieces of at most `bytes_max`.
template <typename Span, typename Transfer>
storage::Outcome<> in_pieces(std::uint64_t offset, Span bytes, std::size_t bytes_max, Transfer transfer) {
  for (std::size_t done = 0; done < bytes.size(); done += bytes_max) {
    TERNMQ_TRY(transfer(offset + done, bytes.subspan(done, std::min(bytes_max, bytes.size() - done))));
  }
  return {};
}

}  // namespace ternmq::unikernel
