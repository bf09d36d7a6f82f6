#include "storage/disk/layout.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>
#include "base/text.hpp"
#include "config/blob/iso_image.hpp"
#include "storage/disk/disk_volume.hpp"
#include "storage/disk/esp.hpp"
#include "storage/volume/checksum.hpp"

namespace ternmq::storage {
namespace {

struct Plan {
  Guid type;
  std::string_view name;
  std::uint64_t bytes;  // 0 for all the rest.
};

// 746d7173-7379-4e8b-9c41-5f0d7a2e6b13 and 746d7164-6174-4c52-8e07-b3a94d61f2c8.
constexpr Guid system_type{0x4E8B'7379'746D'7173, 0x136B'2E7A'0D5F'419C};
constexpr Guid data_type{0x4C52'6174'746D'7164, 0xC8F2'614D'A9B3'078E};

constexpr auto plans = std::to_array<Plan>({
    {{magic_of("Hah!Idon"), magic_of("tNeedEFI")}, "BIOS boot", mib},
    {{0x11D2'F81F'C12A'7328, 0x3BC9'3EC9'A000'4BBA}, "EFI system", esp_bytes},
    {system_type, "ternmq system A", 32 * mib},
    {system_type, "ternmq system B", 32 * mib},
    {data_type, "ternmq data", 0},
});
constexpr std::size_t data_index = std::to_underlying(Partition::data);

std::uint64_t alignment_of(const Geometry& geometry) {
  constexpr std::uint64_t plausible_max = 32 * mib;
  const std::uint64_t common = std::lcm<std::uint64_t>(mib, std::max(geometry.optimal_bytes, 1U));
  return common <= plausible_max ? common : mib;
}

// A random GUID has version 4 and variant 2.
Guid id_from(Guid seed, std::uint64_t index) {
  return {((seed.low + index) & ~(std::uint64_t{0xF} << 60)) | std::uint64_t{4} << 60, (seed.high & ~0xC0ULL) | 0x80};
}

bool has_text_at(Bytes bytes, std::size_t offset, std::string_view text) {
  return to_text(bytes).substr(std::min(offset, bytes.size())).starts_with(text);
}

}  // namespace

Outcome<std::optional<Layout>> Layout::find(BlockDevice& device) {
  const Geometry geometry = device.geometry();
  for (const std::uint32_t sector_bytes : {512U, 4096U}) {
    auto table = Gpt::read(device, sector_bytes);
    TERNMQ_TRY(table);
    if (!*table || (*table)->partition(data_index).type != data_type) {
      continue;
    }
    if (sector_bytes < geometry.sector_bytes) {
      return fail(
          "it is a ternmq disk for sectors of 512 bytes, and this device has 4096; make its image with "
          "--sector-bytes 4096");
    }
    for (std::uint64_t index = 0, end = mib; index < plans.size(); ++index) {
      const auto [type, id, bytes] = (*table)->partition(index);
      const std::uint64_t least = index == data_index ? 4 * segment_bytes : plans[index].bytes;
      if (type != plans[index].type || bytes.begin < end || bytes.size() < least || bytes.begin % block_bytes != 0) {
        return fail("it is a ternmq disk whose partitions were changed");
      }
      end = bytes.end;
      if (end > geometry.bytes) {
        return fail(fmt::format("it is a ternmq disk that was cut short, to {}", to_size_text(geometry.bytes)));
      }
    }
    return Layout(std::move(**table));
  }
  return std::nullopt;
}

Outcome<Layout> Layout::create(BlockDevice& device, Guid seed) {
  const Geometry geometry = device.geometry();
  const std::uint64_t alignment = alignment_of(geometry);
  Gpt table(id_from(seed, plans.size()), geometry.sector_bytes);
  std::uint64_t at = alignment;
  for (std::size_t index = 0; index < plans.size() && geometry.bytes >= disk_bytes_min; ++index) {
    const Plan& plan = plans[index];
    const std::uint64_t end = plan.bytes != 0 ? at + plan.bytes : table.usable_end(geometry.bytes) / mib * mib;
    table.set(index, {plan.type, id_from(seed, index), {at, end}}, plan.name);
    at = round_up(end, alignment);
  }
  Layout layout(std::move(table));
  if (layout.span_of(Partition::data).size() < 64 * mib) {
    return fail(fmt::format("it has {}, which is too small; ternmq needs {}", to_size_text(geometry.bytes),
                            to_size_text(alignment == mib ? disk_bytes_min : disk_bytes_min + 5 * alignment)));
  }
  // Erase the old table first and write the new one last, so that a power cut cannot leave a valid table on a
  // half-formatted disk.
  const std::vector<std::uint8_t> zeros(mib);
  TERNMQ_TRY(device.write(0, zeros));
  TERNMQ_TRY(device.write(geometry.bytes - geometry.bytes % geometry.sector_bytes - mib, zeros));
  TERNMQ_TRY(device.flush());
  for (const Partition partition : {Partition::esp, Partition::system_a, Partition::system_b}) {
    TERNMQ_TRY(device.write(layout.span_of(partition).begin, Bytes(zeros).first(64 * kib)));
  }
  TERNMQ_TRY(DiskVolume::format(device, layout.span_of(Partition::data), std::max(alignment, mib)));
  TERNMQ_TRY(device.write(0, protective_mbr({}, geometry.sector_bytes)));
  TERNMQ_TRY(layout.table_.write(device));
  return layout;
}

Outcome<> Layout::grow(BlockDevice& device) {
  Gpt changed = table_;
  Gpt::Partition data = changed.partition(data_index);
  std::uint64_t end = changed.usable_end(device.geometry().bytes) / mib * mib;
  for (std::size_t index = data_index + 1; index < Gpt::partitions_max; ++index) {  // Partitions that others added.
    const Span other = changed.partition(index).bytes;
    end = other.end > data.bytes.end ? std::min(end, other.begin / mib * mib) : end;
  }
  if (end <= data.bytes.end && changed.is_whole()) {
    return {};
  }
  data.bytes.end = std::max(data.bytes.end, end);
  changed.set(data_index, data, plans[data_index].name);
  TERNMQ_TRY(changed.write(device));
  table_ = std::move(changed);
  return {};
}

std::string describe_foreign(BlockDevice& device) {
  const Geometry geometry = device.geometry();
  std::vector<std::uint8_t> start(std::min<std::uint64_t>(128 * kib, geometry.bytes));
  if (!device.read(0, start)) {
    return "something that cannot be read";
  }
  if (config::is_iso(start)) {
    return "an ISO image";
  }
  if (const auto table = Gpt::read(device, geometry.sector_bytes).value_or(std::nullopt)) {
    std::size_t count = 0;
    for (std::size_t index = 0; index < Gpt::partitions_max; ++index) {
      count += table->partition(index).type != Guid{} ? 1U : 0U;
    }
    return fmt::format("a GPT with {} {}", count, count == 1 ? "partition" : "partitions");
  }
  struct Sign {
    std::size_t offset;
    std::string_view text;
    std::string_view meaning;
  };
  constexpr auto signs = std::to_array<Sign>({{0, "QFI\xFB", "a qcow2 image"},
                                              {0, "SQLite format 3", "an SQLite database"},
                                              {3, "mosquitto db", "Mosquitto's persistence file"},
                                              {0, "LUKS", "a LUKS volume"},
                                              {0, "XFSB", "an XFS file system"},
                                              {1080, "\x53\xEF", "an ext file system"},
                                              {510, "\x55\xAA", "a boot sector or an MBR partition table"}});
  for (const Sign& sign : signs) {
    if (has_text_at(start, sign.offset, sign.text)) {
      return std::string(sign.meaning);
    }
  }
  return std::ranges::count(start, 0) == std::ssize(start) ? "nothing at its start" : "data of an unknown kind";
}

}  // namespace ternmq::storage
