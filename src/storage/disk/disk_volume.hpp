// A volume on a raw disk's data partition: two superblocks, then extents of one segment each.
#pragma once
#include <map>
#include <memory>

#include "base/log.hpp"
#include "storage/disk/layout.hpp"

namespace ternmq::storage {

// Not thread-safe: one call at a time.
class DiskVolume final : public Volume {
 public:
  [[nodiscard]] static Outcome<> format(BlockDevice& device, Span partition, std::uint64_t alignment);
  // It writes nothing until something is written or `room` finds that the disk has grown.
  [[nodiscard]] static Outcome<std::unique_ptr<DiskVolume>> open(BlockDevice& device, Layout layout, LogSink& log);

  DiskVolume(BlockDevice& device, Layout layout, LogSink& log)
      : device_(device), layout_(std::move(layout)), log_(log) {}

  Outcome<> read(FileName file, std::uint64_t offset, MutableBytes out) override;
  Outcome<> write(FileName file, std::uint64_t offset, Bytes bytes) override;
  Outcome<> flush(FileName file) override;
  Span span(FileName file) override;
  Outcome<> keep(FileName file, Span wanted) override;
  Room room() override;

  [[nodiscard]] std::uint64_t generation() const { return generation_; }
  [[nodiscard]] bool has_bad_superblock() const { return bad_copy_.has_value(); }

 private:
  // Segments of one file that lie in extents next to each other.
  struct Run {
    FileName file{};
    std::uint64_t segment = 0;
    std::uint32_t extent = 0;
    std::uint32_t count = 0;
    static auto fields(auto& it) { return std::tie(it.file, it.segment, it.extent, it.count); }
  };
  using Runs = std::vector<Run>;  // In the order of their extents.

  [[nodiscard]] Outcome<bool> read_superblock(unsigned copy, Outcome<>& readable);
  [[nodiscard]] Outcome<> commit(Runs runs);
  [[nodiscard]] Outcome<> flush_device();
  [[nodiscard]] std::uint32_t extent_count() const;
  [[nodiscard]] std::uint64_t offset_of(std::uint32_t extent) const;
  [[nodiscard]] std::optional<std::uint32_t> find(FileName file, std::uint64_t segment) const;
  [[nodiscard]] std::optional<std::uint32_t> choose_extent(FileName file, std::uint64_t segment) const;
  [[nodiscard]] Outcome<std::uint32_t> find_or_take(FileName file, std::uint64_t segment);

  BlockDevice& device_;
  Layout layout_;
  LogSink& log_;
  std::uint64_t generation_ = 0;
  std::uint64_t extents_at_ = 0;  // In the partition.
  Runs runs_;
  std::optional<unsigned> bad_copy_;
  // A commit may have failed, even in an earlier run, so the disk may hold the old or new table.
  bool is_unsure_ = true;
  // A failed device flush affects every file with unflushed writes, whoever asked for it. One bit per file.
  std::uint32_t unflushed_ = UINT32_MAX;  // A restart of the machine does not empty the disk's cache.
  std::uint32_t flush_failed_ = 0;
};

}  // namespace ternmq::storage
