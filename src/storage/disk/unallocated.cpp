#include "storage/disk/unallocated.hpp"

#include <algorithm>

#include "base/fields.hpp"
#include "storage/disk/gpt.hpp"

namespace ternmq::storage {
namespace {

struct MbrEntry {
  std::uint32_t flags_and_start = 0;
  std::uint32_t kind_and_end = 0;
  std::uint32_t first_sector = 0;
  std::uint32_t sectors = 0;
  static auto fields(auto& it) { return std::tie(it.flags_and_start, it.kind_and_end, it.first_sector, it.sectors); }
};

// A FAT or NTFS boot sector has the same signature as an MBR, but starts with a jump and states its sector size.
bool starts_file_system(Bytes start) {
  const unsigned sector_bytes = start[11] | start[12] << 8;
  return (start[0] == 0xEB || start[0] == 0xE9) &&
         (sector_bytes == 512 || sector_bytes == 4096 || to_text(start).substr(3).starts_with("EXFAT"));
}

// False if there is no MBR table, or only a protective one whose GPT is missing.
bool add_mbr_partitions(Bytes start, std::uint64_t sector_bytes, bool has_gpt, std::vector<Span>& used) {
  constexpr std::uint32_t protective = 0xEE;
  if (to_text(start).substr(510, 2) != "\x55\xAA") {
    return false;
  }
  Bytes entries = start.subspan(446, 64);
  for (MbrEntry entry; fields::read(entries, entry);) {
    const std::uint32_t kind = entry.kind_and_end & 0xFF;
    if ((entry.flags_and_start & 0x7F) != 0 || (kind == protective && !has_gpt)) {
      return false;
    }
    if (kind != protective && entry.sectors != 0) {
      used.push_back(
          {entry.first_sector * sector_bytes, (std::uint64_t{entry.first_sector} + entry.sectors) * sector_bytes});
    }
  }
  return !used.empty();
}

// Nothing if the disk holds something that no table accounts for.
std::optional<std::vector<Span>> find_partitions(BlockDevice& device, const Geometry& geometry) {
  std::vector<std::uint8_t> start(mib);
  std::vector<std::uint8_t> end(mib);
  const auto table = Gpt::read(device, geometry.sector_bytes);
  if (!table || !device.read(0, start) || !device.read(geometry.bytes - mib, end) || starts_file_system(start)) {
    return std::nullopt;
  }
  std::vector<Span> used;
  const bool has_mbr = add_mbr_partitions(start, geometry.sector_bytes, table->has_value(), used);
  if (*table) {
    for (std::size_t index = 0; index < Gpt::partitions_max; ++index) {
      used.push_back((*table)->partition(index).bytes);
    }
    // A backup GPT without a primary may be left over from the disk's earlier use.
    return to_text(start).substr(geometry.sector_bytes).starts_with("EFI PART") ? std::optional(used) : std::nullopt;
  }
  const auto is_blank = [](Bytes bytes) { return std::ranges::count(bytes, 0) == std::ssize(bytes); };
  return has_mbr || (is_blank(start) && is_blank(end)) ? std::optional(used) : std::nullopt;
}

}  // namespace

Span find_unallocated(BlockDevice& device) {
  constexpr std::uint64_t first = 16 * mib;
  const Geometry geometry = device.geometry();
  auto used = geometry.bytes > first + mib ? find_partitions(device, geometry) : std::nullopt;
  if (!used) {
    return {};
  }
  used->push_back({geometry.bytes - mib, UINT64_MAX - mib});
  std::ranges::sort(*used, {}, &Span::begin);
  Span longest;
  std::uint64_t free_from = first;
  for (const Span partition : *used) {
    const Span gap{free_from, partition.begin / mib * mib};
    longest = gap.size() > longest.size() ? gap : longest;
    free_from = std::max(free_from, round_up(partition.end, mib));
  }
  return longest;
}

}  // namespace ternmq::storage
