#include "storage/disk/gpt.hpp"

#include "storage/volume/checksum.hpp"

namespace ternmq::storage {
namespace {

constexpr std::uint32_t table_entry_bytes = 128;
constexpr std::size_t entries_bytes = Gpt::partitions_max * table_entry_bytes;
constexpr std::size_t name_at = 56;

struct Header {
  std::uint64_t signature = magic_of("EFI PART");
  std::uint32_t revision = 0x10000;
  std::uint32_t size = 92;
  std::uint32_t crc = 0;
  std::uint32_t reserved = 0;
  std::uint64_t own_sector = 0;
  std::uint64_t other_sector = 0;
  std::uint64_t first_usable = 0;
  std::uint64_t last_usable = 0;
  Guid disk;
  std::uint64_t entries_sector = 0;
  std::uint32_t entry_count = Gpt::partitions_max;
  std::uint32_t entry_size = table_entry_bytes;
  std::uint32_t entries_crc = 0;

  static auto fields(auto& it) {
    return std::tie(it.signature, it.revision, it.size, it.crc, it.reserved, it.own_sector, it.other_sector,
                    it.first_usable, it.last_usable, it.disk, it.entries_sector, it.entry_count, it.entry_size,
                    it.entries_crc);
  }

  [[nodiscard]] std::uint32_t right_crc() const {
    Header blank = *this;
    blank.crc = 0;
    std::array<std::uint8_t, 92> bytes{};
    fields::write(bytes.data(), blank);
    return crc_of(bytes);
  }
};

struct Entry {
  Guid type;
  Guid id;
  std::uint64_t first_sector = 0;
  std::uint64_t last_sector = 0;
  static auto fields(auto& it) { return std::tie(it.type, it.id, it.first_sector, it.last_sector); }
};

struct Copy {
  Header header;
  std::vector<std::uint8_t> entries = std::vector<std::uint8_t>(entries_bytes);
};

// The table may have been made for smaller sectors than the device has.
Outcome<> read_anywhere(BlockDevice& device, std::uint64_t offset, MutableBytes out) {
  const Geometry geometry = device.geometry();
  const std::uint64_t start = offset - offset % geometry.sector_bytes;
  std::vector<std::uint8_t> whole(round_up(offset + out.size(), geometry.sector_bytes) - start);
  if (start + whole.size() <= geometry.bytes) {
    TERNMQ_TRY(device.read(start, whole));
  }
  copy_bytes(out.data(), Bytes(whole).subspan(offset - start, out.size()));
  return {};
}

Outcome<std::optional<Copy>> read_copy(BlockDevice& device, std::uint64_t sector, std::uint32_t sector_bytes) {
  std::vector<std::uint8_t> bytes(sector_bytes);
  TERNMQ_TRY(read_anywhere(device, sector * sector_bytes, bytes));
  Copy copy;
  Header& header = copy.header;
  Bytes rest = bytes;
  if (!fields::read(rest, header) || header.signature != Header{}.signature || header.crc != header.right_crc() ||
      header.own_sector != sector || header.entry_count != Gpt::partitions_max ||
      header.entry_size != table_entry_bytes || header.entries_sector > device.geometry().bytes / sector_bytes) {
    return std::nullopt;
  }
  TERNMQ_TRY(read_anywhere(device, header.entries_sector * sector_bytes, copy.entries));
  return crc_of(copy.entries) == header.entries_crc ? std::optional{std::move(copy)} : std::nullopt;
}

}  // namespace

Gpt::Gpt(Guid disk, std::uint32_t sector_bytes) : disk_(disk), sector_bytes_(sector_bytes), entries_(entries_bytes) {}

Outcome<std::optional<Gpt>> Gpt::read(BlockDevice& device, std::uint32_t sector_bytes) {
  const std::uint64_t sectors = device.geometry().bytes / sector_bytes;
  if (sectors < 3) {
    return std::nullopt;
  }
  const auto first = read_copy(device, 1, sector_bytes);
  TERNMQ_TRY(first);
  const auto second = read_copy(device, sectors - 1, sector_bytes);
  TERNMQ_TRY(second);
  const std::optional<Copy>& sound = *first ? *first : *second;
  if (!sound) {
    return std::nullopt;
  }
  Gpt table(sound->header.disk, sector_bytes);
  table.entries_ = sound->entries;
  table.first_is_sound_ = first->has_value();
  table.is_whole_ =
      *first && *second && (*first)->entries == (*second)->entries && (*first)->header.other_sector == sectors - 1;
  return table;
}

Gpt::Partition Gpt::partition(std::size_t index) const {
  constexpr std::uint64_t sectors_max = std::uint64_t{1} << 48;
  Bytes bytes = Bytes(entries_).subspan(index * table_entry_bytes);
  Entry entry;
  if (!fields::read(bytes, entry) || entry.type == Guid{}) {
    return {};
  }
  return {entry.type,
          entry.id,
          {std::min(entry.first_sector, sectors_max) * sector_bytes_,
           (std::min(entry.last_sector, sectors_max) + 1) * sector_bytes_}};
}

void Gpt::set(std::size_t index, const Partition& partition, std::string_view name) {
  std::uint8_t* const start = &entries_[index * table_entry_bytes];
  fields::write(start, Entry{partition.type, partition.id, partition.bytes.begin / sector_bytes_,
                             partition.bytes.end / sector_bytes_ - 1});
  for (std::size_t at = 0; at < name.size(); ++at) {
    fields::write(start + name_at + 2 * at, static_cast<std::uint16_t>(name[at]));
  }
}

std::uint64_t Gpt::usable_end(std::uint64_t disk_bytes) const {
  return disk_bytes - disk_bytes % sector_bytes_ - sector_bytes_ - entries_bytes;
}

Outcome<> Gpt::write(BlockDevice& device) {
  const std::uint64_t disk_bytes = device.geometry().bytes;
  const std::uint64_t last_sector = disk_bytes / sector_bytes_ - 1;
  for (const bool is_first : {!first_is_sound_, first_is_sound_}) {
    Header header{.own_sector = is_first ? 1 : last_sector,
                  .other_sector = is_first ? last_sector : 1,
                  .first_usable = 2 + entries_bytes / sector_bytes_,
                  .last_usable = usable_end(disk_bytes) / sector_bytes_ - 1,
                  .disk = disk_,
                  .entries_sector = is_first ? 2 : usable_end(disk_bytes) / sector_bytes_,
                  .entries_crc = crc_of(entries_)};
    header.crc = header.right_crc();
    std::vector<std::uint8_t> sector(sector_bytes_);
    fields::write(sector.data(), header);
    TERNMQ_TRY(device.write(header.entries_sector * sector_bytes_, entries_));
    TERNMQ_TRY(device.write(header.own_sector * sector_bytes_, sector));
    TERNMQ_TRY(device.flush());
  }
  is_whole_ = first_is_sound_ = true;
  return {};
}

std::vector<std::uint8_t> protective_mbr(Bytes boot_code, std::uint32_t sector_bytes) {
  constexpr std::size_t code_bytes_max = 440;
  constexpr std::size_t mbr_table_at = 446;
  // From sector 1 to the greatest size, so that it stays right as the disk grows.
  constexpr std::array<std::uint8_t, 16> entry{0, 0, 2, 0, 0xEE, 0xFF, 0xFF, 0xFF, 1, 0, 0, 0, 0xFF, 0xFF, 0xFF, 0xFF};
  std::vector<std::uint8_t> sector(sector_bytes);
  copy_bytes(sector.data(), boot_code.first(std::min(boot_code.size(), code_bytes_max)));
  copy_bytes(&sector[mbr_table_at], entry);
  fields::write(&sector[510], std::uint16_t{0xAA55});
  return sector;
}

}  // namespace ternmq::storage
