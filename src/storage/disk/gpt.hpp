// A disk's GUID partition table (UEFI 2.10, section 5.3).
#pragma once
#include <optional>
#include <tuple>
#include <vector>

#include "storage/volume/block_device.hpp"

namespace ternmq::storage {

// As two little-endian numbers of the 16 bytes on disk.
struct Guid {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  static auto fields(auto& it) { return std::tie(it.low, it.high); }
  bool operator==(const Guid&) const = default;
};

class Gpt {
 public:
  static constexpr std::size_t partitions_max = 128;

  struct Partition {
    Guid type;  // Zero if there is none.
    Guid id;
    Span bytes;
  };

  Gpt(Guid disk, std::uint32_t sector_bytes);
  // Reads the primary table, or else the backup at the disk's end. Nothing if neither is valid.
  [[nodiscard]] static Outcome<std::optional<Gpt>> read(BlockDevice& device, std::uint32_t sector_bytes);

  [[nodiscard]] Partition partition(std::size_t index) const;
  void set(std::size_t index, const Partition& partition, std::string_view name);
  [[nodiscard]] std::uint32_t sector_bytes() const { return sector_bytes_; }
  // Where partitions must end on a disk of this size.
  [[nodiscard]] std::uint64_t usable_end(std::uint64_t disk_bytes) const;
  // Whether both copies are valid and equal, and the backup is at the disk's end.
  [[nodiscard]] bool is_whole() const { return is_whole_; }

  // Writes one copy after the other, so that a power cut leaves one valid.
  [[nodiscard]] Outcome<> write(BlockDevice& device);

 private:
  Guid disk_;
  std::uint32_t sector_bytes_;
  std::vector<std::uint8_t> entries_;
  bool is_whole_ = false;
  bool first_is_sound_ = true;
};

// The first sector, which tells older tools that the disk is in use.
[[nodiscard]] std::vector<std::uint8_t> protective_mbr(Bytes boot_code, std::uint32_t sector_bytes);

}  // namespace ternmq::storage
