// Reports what each disk holds, and measures its speed.
#include <openssl/rand.h>

#include "storage/disk/unallocated.hpp"
#include "unikernel/diagnosis/checks.hpp"

namespace ternmq::unikernel::diagnosis {
namespace {

using namespace storage;

constexpr std::size_t written_bytes_max = 4 * mib;

struct Speeds {
  std::uint64_t bytes_per_s;
  Duration small_request;

  void add_to(Json& json, std::string_view verb) const {
    json[fmt::format("{}_bytes_per_s", verb)] = bytes_per_s;
    json[fmt::format("{}_4k_us", verb)] = to_us(small_request);
  }
};

// Calls `transfer(offset, bytes)` sequentially with large blocks, and then at scattered offsets with small ones.
template <typename Transfer>
Outcome<Speeds> time_transfers(Span span, MutableBytes memory, Transfer transfer) {
  Outcome<> outcome;
  const auto time_pieces = [&](MutableBytes piece, std::uint64_t stride) {
    return time_each([&, index = std::uint64_t{0}]() mutable {
      outcome = transfer(span.begin + index++ * stride % (span.size() / piece.size()) * piece.size(), piece);
      return outcome.has_value();
    });
  };
  const Duration large = time_pieces(memory, 1);
  TERNMQ_TRY(outcome);
  const Duration small = time_pieces(memory.first(block_bytes), 2'654'435'761);
  TERNMQ_TRY(outcome);
  return Speeds{per_second(memory.size(), large), small};
}

void report_faults(const Disk& disk, const Geometry& geometry, Report& report) {
  if (!disk.fault.empty()) {
    report.obstacles.push_back(fmt::format("{}: {}", disk.describe(), disk.fault));
  } else if (disk.layout && geometry.is_read_only) {
    report.obstacles.push_back(fmt::format("{} is read-only; attach it for writing", disk.describe()));
  }
}

Json check_disk(Disk& disk, std::vector<SpareRoom>& rooms, Report& report) {
  const Geometry geometry = disk.device->geometry();
  const Span spare = geometry.is_read_only ? Span{} : find_unallocated(*disk.device);
  say("Disk", fmt::format("{}, which holds {}", disk.describe(), disk.content()));
  Json json;
  json["name"] = disk.device->name();
  json["bytes"] = geometry.bytes;
  json["sector_bytes"] = geometry.sector_bytes;
  json["read_only"] = geometry.is_read_only;
  json["content"] = disk.content();
  json["unallocated_bytes"] = spare.size();
  report_faults(disk, geometry, report);
  if (geometry.bytes < mib) {
    return json;
  }
  std::vector<std::uint8_t> memory(mib);
  const auto speeds =
      time_transfers({0, geometry.bytes}, memory, std::bind_front(&BlockDevice::read, disk.device.get()));
  if (!speeds) {
    report.cautions.push_back(fmt::format("{} cannot be read: {}", disk.describe(), speeds.error().text));
    json["fault"] = speeds.error().text;
    return json;
  }
  say("", fmt::format("reads {}, and 4 KiB in {}; {} unallocated", to_rate_text(speeds->bytes_per_s),
                      to_time_text(speeds->small_request), to_size_text(spare.size())));
  speeds->add_to(json, "read");
  if (!spare.empty()) {
    rooms.push_back({&disk, spare});
  }
  return json;
}

std::string describe_missing_disk(const Hardware& hardware) {
  constexpr std::uint32_t storage_class = 1;
  constexpr std::uint32_t ide = 0x0101;  // Nearly every machine has it, for its CD.
  const auto other = std::ranges::find_if(hardware.pci, [](const PciFunction& it) {
    const std::uint32_t kind = it.kind();
    return kind >> 16 == storage_class && kind >> 8 != ide && kind != nvme_kind && kind != ahci_kind &&
           it.vendor() != virtio_vendor;
  });
  const std::string cause =
      other == hardware.pci.end()
          ? fmt::format("no disk of {} can be written", to_size_text(disk_bytes_min))
          : fmt::format("there is no driver for the disk controller {:04x}:{:04x}", other->vendor(), other->model());
  return fmt::format("{}, so nothing would survive a restart; attach one as {}", cause, disk_kinds);
}

Outcome<Speeds> time_flushed_writes(BlockDevice& device, Span span) {
  std::vector<std::uint8_t> before(span.size());
  TERNMQ_TRY(device.read(span.begin, before));
  std::vector<std::uint8_t> noise(mib, 0xA5);
  RAND_bytes(noise.data(), static_cast<int>(noise.size()));  // A host may skip what it can compress.
  auto speeds = time_transfers(span, noise, [&](std::uint64_t at, Bytes piece) {
    const Outcome<> written = device.write(at, piece);
    return written ? device.flush() : written;
  });
  TERNMQ_TRY(device.write(span.begin, before));
  TERNMQ_TRY(device.flush());
  return speeds;
}

}  // namespace

std::vector<SpareRoom> check_disks(const Hardware& hardware, Disks& disks, Report& report) {
  report.obstacles.insert(report.obstacles.end(), disks.faults.begin(), disks.faults.end());
  std::vector<SpareRoom> rooms;
  Json items = Json::array();
  bool has_usable = false;
  for (Disk& disk : disks.all) {
    items.push_back(check_disk(disk, rooms, report));
    const Geometry geometry = disk.device->geometry();
    has_usable = has_usable || (!geometry.is_read_only && geometry.bytes >= disk_bytes_min);
  }
  report.json["disks"] = items;
  if (items.empty()) {
    say("Disk", "none");
  }
  if (!has_usable) {
    report.cautions.push_back(describe_missing_disk(hardware));
  }
  if (std::ranges::count_if(disks.all, [](const Disk& it) { return it.layout.has_value(); }) > 1) {
    report.obstacles.emplace_back(several_disks_text);
  }
  return rooms;
}

void time_writes(std::span<const SpareRoom> rooms) {
  Json items = Json::array();
  for (const auto& [disk, spare] : rooms) {
    const Span span{spare.begin, std::min(spare.end, spare.begin + written_bytes_max)};
    const Outcome<Speeds> speeds = time_flushed_writes(*disk->device, span);
    Json json;
    json["name"] = disk->device->name();
    json["offset"] = span.begin;
    json["bytes"] = span.size();
    if (speeds) {
      say("Writes", fmt::format("{}: {}, and 4 KiB with a flush in {}", disk->describe(),
                                to_rate_text(speeds->bytes_per_s), to_time_text(speeds->small_request)));
      speeds->add_to(json, "write");
    } else {
      say("Writes", fmt::format("{}: {}", disk->describe(), speeds.error().text));
      json["fault"] = speeds.error().text;
    }
    items.push_back(std::move(json));
  }
  send(Json{{"ternmq_write_test", 1}, {"disks", std::move(items)}});
}

}  // namespace ternmq::unikernel::diagnosis
