#include "storage/disk/disk_volume.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "storage/volume/checksum.hpp"

namespace ternmq::storage {
namespace {

constexpr std::uint32_t disk_version = 1;
constexpr std::size_t superblock_bytes_max = 512 * kib;
constexpr std::size_t runs_max = 30'000;

// The runs follow in the next blocks.
struct Superblock {
  std::uint64_t magic = magic_of("tmqsuper");
  std::uint32_t version = disk_version;
  std::uint64_t generation = 0;
  std::uint64_t extents_at = 0;
  std::uint32_t runs_bytes = 0;
  std::uint32_t runs_crc = 0;
  static auto fields(auto& it) {
    return std::tie(it.magic, it.version, it.generation, it.extents_at, it.runs_bytes, it.runs_crc);
  }
};

std::uint32_t bit_of(FileName file) { return 1U << std::to_underlying(file); }

Outcome<> write_superblock(BlockDevice& device, std::uint64_t partition, unsigned copy, Superblock superblock,
                           Bytes runs) {
  superblock.runs_bytes = static_cast<std::uint32_t>(runs.size());
  superblock.runs_crc = crc_of(runs);
  std::vector<std::uint8_t> bytes = to_block(superblock, copy);
  bytes.resize(block_bytes + round_up(runs.size(), block_bytes));
  copy_bytes(bytes.data() + block_bytes, runs);
  return device.write(partition + copy * superblock_bytes_max, bytes);
}

}  // namespace

Outcome<> DiskVolume::format(BlockDevice& device, Span partition, std::uint64_t alignment) {
  for (const unsigned copy : {0U, 1U}) {
    TERNMQ_TRY(write_superblock(device, partition.begin, copy, {.generation = 1, .extents_at = alignment}, {}));
  }
  return device.flush();
}

Outcome<std::unique_ptr<DiskVolume>> DiskVolume::open(BlockDevice& device, Layout layout, LogSink& log) {
  auto volume = std::make_unique<DiskVolume>(device, std::move(layout), log);
  std::array<std::uint64_t, 2> generations{};
  Outcome<> readable;
  for (const unsigned copy : {0U, 1U}) {
    const auto is_newest = volume->read_superblock(copy, readable);
    TERNMQ_TRY(is_newest);
    generations[copy] = *is_newest ? volume->generation_ : 0;
  }
  if (volume->generation_ == 0) {
    TERNMQ_TRY(readable);
    return fail(
        "both of its superblocks are damaged; restore a copy of the disk, or make a new one with ternmq-ctl "
        "disk create");
  }
  if (generations[0] != generations[1]) {
    volume->bad_copy_ = generations[0] < generations[1] ? 0 : 1;
  }
  return volume;
}

// Returns whether it is valid and no older than a copy read before. A read error only goes to `readable`, since the
// other copy may do.
Outcome<bool> DiskVolume::read_superblock(unsigned copy, Outcome<>& readable) {
  const auto reads = [&](std::uint64_t offset, MutableBytes out) {
    const Outcome<> read = device_.read(offset, out);
    readable = read ? readable : read;
    return read.has_value();
  };
  const Span partition = layout_.span_of(Partition::data);
  const std::uint64_t start = partition.begin + copy * superblock_bytes_max;
  std::vector<std::uint8_t> bytes(block_bytes);
  const bool is_read = reads(start, bytes);
  const auto superblock = from_block<Superblock>(bytes, copy);
  if (!is_read || !superblock || superblock->magic != Superblock{}.magic) {
    return false;
  }
  if (superblock->version != disk_version) {
    return std::unexpected(other_version("ternmq disk", superblock->version, disk_version));
  }
  if (superblock->generation < generation_ || superblock->runs_bytes > superblock_bytes_max - block_bytes ||
      superblock->extents_at < 2 * superblock_bytes_max || superblock->extents_at > partition.size() ||
      superblock->extents_at % block_bytes != 0) {
    return false;
  }
  bytes.resize(round_up(superblock->runs_bytes, block_bytes));
  Bytes rest = Bytes(bytes).first(superblock->runs_bytes);
  if (!reads(start + block_bytes, bytes) || crc_of(rest) != superblock->runs_crc) {
    return false;
  }
  Runs runs;
  const std::uint64_t extents = (partition.size() - superblock->extents_at) / segment_bytes;
  for (std::uint64_t end = 0; !rest.empty();) {
    Run& run = runs.emplace_back();
    if (!fields::read(rest, run) || std::to_underlying(run.file) >= file_names.size() || run.extent < end ||
        !is_possible_run(run.segment, run.extent, run.count, extents)) {
      return false;
    }
    end = std::uint64_t{run.extent} + run.count;
  }
  generation_ = superblock->generation;
  extents_at_ = superblock->extents_at;
  runs_ = std::move(runs);
  return true;
}

Outcome<> DiskVolume::flush_device() {
  const Outcome<> flushed = device_.flush();
  flush_failed_ |= flushed ? 0 : unflushed_;
  unflushed_ = 0;
  return flushed;
}

// Writes both copies in turn: a stale copy could name extents that have since been given to another file.
Outcome<> DiskVolume::commit(Runs runs) {
  if (runs.size() > runs_max) {
    return fail("the disk's files are too fragmented; copy them to a new disk with ternmq-ctl disk migrate",
                Fault::Cause::no_room);
  }
  std::vector<std::uint8_t> bytes(runs.size() * fields::size_of(Run{}));
  std::uint8_t* at = bytes.data();
  for (const Run& run : runs) {
    at = fields::write(at, run);
  }
  is_unsure_ = true;
  const Superblock superblock{.generation = ++generation_, .extents_at = extents_at_};
  const unsigned first = bad_copy_.value_or(0);
  for (const unsigned copy : {first, 1 - first}) {
    bad_copy_ = copy;
    TERNMQ_TRY(write_superblock(device_, layout_.span_of(Partition::data).begin, copy, superblock, bytes));
    TERNMQ_TRY(flush_device());
  }
  bad_copy_.reset();
  is_unsure_ = false;
  runs_ = std::move(runs);
  return {};
}

std::uint32_t DiskVolume::extent_count() const {
  return static_cast<std::uint32_t>(
      std::min<std::uint64_t>((layout_.span_of(Partition::data).size() - extents_at_) / segment_bytes, UINT32_MAX));
}

std::uint64_t DiskVolume::offset_of(std::uint32_t extent) const {
  return layout_.span_of(Partition::data).begin + extents_at_ + std::uint64_t{extent} * segment_bytes;
}

std::optional<std::uint32_t> DiskVolume::find(FileName file, std::uint64_t segment) const {
  for (const Run& run : runs_) {
    if (run.file == file && segment >= run.segment && segment - run.segment < run.count) {
      return run.extent + static_cast<std::uint32_t>(segment - run.segment);
    }
  }
  return std::nullopt;
}

// A file grows into the next extent if that is free. Otherwise the short-lived journal and the small files take the
// first gap, and other files the middle of the largest, so that even a log of terabytes needs only a few runs.
std::optional<std::uint32_t> DiskVolume::choose_extent(FileName file, std::uint64_t segment) const {
  std::optional<std::uint32_t> first_free;
  Span largest;
  for (std::size_t index = 0; index <= runs_.size(); ++index) {
    const Run before = index > 0 ? runs_[index - 1] : Run{};
    const Span gap{before.extent + before.count, index < runs_.size() ? runs_[index].extent : extent_count()};
    if (gap.empty()) {
      continue;
    }
    if (index > 0 && before.file == file && before.segment + before.count == segment && file != FileName::journal) {
      return gap.begin;
    }
    first_free = first_free.value_or(gap.begin);
    largest = gap.size() > largest.size() ? gap : largest;
  }
  const bool stays_small = file == FileName::journal || file == FileName::envelope || file == FileName::control;
  return stays_small || !first_free ? first_free : largest.begin + largest.size() / 2;
}

Outcome<std::uint32_t> DiskVolume::find_or_take(FileName file, std::uint64_t segment) {
  if (is_unsure_) {
    TERNMQ_TRY(commit(runs_));
  }
  if (const auto extent = find(file, segment)) {
    return *extent;
  }
  const auto extent = choose_extent(file, segment);
  if (!extent) {
    return fail("the disk is full", Fault::Cause::no_room);
  }
  // A file's first blocks hold its header, so stale data from the extent's earlier use must not show there.
  if (segment == 0) {
    TERNMQ_TRY(device_.write(offset_of(*extent), std::vector<std::uint8_t>(2 * block_bytes)));
    TERNMQ_TRY(flush_device());
  }
  Runs runs = runs_;
  const auto after = std::ranges::upper_bound(runs, *extent, {}, &Run::extent);
  Run* const before = after != runs.begin() ? &*std::prev(after) : nullptr;
  if (before != nullptr && before->file == file && before->segment + before->count == segment &&
      before->extent + before->count == *extent) {
    ++before->count;
  } else {
    runs.insert(after, {file, segment, *extent, 1});
  }
  TERNMQ_TRY(commit(std::move(runs)));
  return *extent;
}

Outcome<> DiskVolume::read(FileName file, std::uint64_t offset, MutableBytes out) {
  for (std::size_t size = 0; !out.empty(); offset += size, out = out.subspan(size)) {
    size = std::min(out.size(), segment_bytes - offset % segment_bytes);
    if (const auto extent = find(file, offset / segment_bytes)) {
      TERNMQ_TRY(device_.read(offset_of(*extent) + offset % segment_bytes, out.first(size)));
    } else {
      std::ranges::fill(out.first(size), 0);
    }
  }
  return {};
}

Outcome<> DiskVolume::write(FileName file, std::uint64_t offset, Bytes bytes) {
  for (std::size_t size = 0; !bytes.empty(); offset += size, bytes = bytes.subspan(size)) {
    size = std::min(bytes.size(), segment_bytes - offset % segment_bytes);
    const auto extent = find_or_take(file, offset / segment_bytes);
    TERNMQ_TRY(extent);
    unflushed_ |= bit_of(file);
    TERNMQ_TRY(device_.write(offset_of(*extent) + offset % segment_bytes, bytes.first(size)));
  }
  return {};
}

Outcome<> DiskVolume::flush(FileName file) {
  const Outcome<> flushed = (unflushed_ & bit_of(file)) != 0 ? flush_device() : Outcome<>{};
  const bool has_lost_writes = (std::exchange(flush_failed_, flush_failed_ & ~bit_of(file)) & bit_of(file)) != 0;
  return flushed && has_lost_writes ? fail("the disk failed to flush") : flushed;
}

Span DiskVolume::span(FileName file) {
  Span all{UINT64_MAX, 0};
  for (const Run& run : runs_) {
    if (run.file == file) {
      all = {std::min(all.begin, run.segment * segment_bytes),
             std::max(all.end, (run.segment + run.count) * segment_bytes)};
    }
  }
  return all.empty() ? Span{} : all;
}

Outcome<> DiskVolume::keep(FileName file, Span wanted) {
  const Span segments =
      wanted.empty() ? Span{} : Span{wanted.begin / segment_bytes, (wanted.end - 1) / segment_bytes + 1};
  Runs kept;
  std::vector<Span> released;  // Extents.
  for (const Run& run : runs_) {
    const std::uint64_t end = run.segment + run.count;
    const Span stays = run.file == file ? Span{std::clamp(segments.begin, run.segment, end),
                                               std::clamp(segments.end, run.segment, end)}
                                        : Span{run.segment, end};
    const std::uint64_t first = run.extent + (stays.begin - run.segment);
    if (!stays.empty()) {
      kept.push_back(
          {run.file, stays.begin, static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(stays.size())});
    }
    for (const Span gone : {Span{run.extent, first}, Span{first + stays.size(), run.extent + run.count}}) {
      if (!gone.empty()) {
        released.push_back(gone);
      }
    }
  }
  if (!released.empty()) {
    TERNMQ_TRY(commit(std::move(kept)));
  }
  for (const Span gone : released) {
    device_.release(offset_of(static_cast<std::uint32_t>(gone.begin)), gone.size() * segment_bytes);
  }
  return {};
}

Room DiskVolume::room() {
  const std::uint32_t before = extent_count();
  if (!device_.geometry().is_read_only) {
    if (const Outcome<> grown = layout_.grow(device_); !grown) {  // Its flush may have been what failed.
      flush_failed_ |= unflushed_;
    } else if (extent_count() != before) {
      log_.print(LogLevel::notice, "storage: the disk has grown, and now has {} for data",
                 to_size_text(std::uint64_t{extent_count()} * segment_bytes));
    }
  }
  std::uint64_t free = extent_count();
  for (const Run& run : runs_) {
    free -= run.count;
  }
  return {free * segment_bytes, std::uint64_t{extent_count()} * segment_bytes};
}

}  // namespace ternmq::storage
