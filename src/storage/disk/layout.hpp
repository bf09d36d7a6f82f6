// The partitions of a ternmq disk: how they are made, found and grown.
#pragma once
#include <utility>

#include "storage/disk/gpt.hpp"

namespace ternmq::storage {

inline constexpr std::uint64_t disk_bytes_min = 192 * mib;

// In the table's order.
enum class Partition : std::uint8_t { bios_boot, esp, system_a, system_b, data };

class Layout {
 public:
  // Nothing if the disk is not one of ours. It writes nothing.
  [[nodiscard]] static Outcome<std::optional<Layout>> find(BlockDevice& device);
  // Destroys what the disk held. Its ids come from the seed, which should be random.
  [[nodiscard]] static Outcome<Layout> create(BlockDevice& device, Guid seed);

  [[nodiscard]] Span span_of(Partition partition) const {
    return table_.partition(std::to_underlying(partition)).bytes;
  }
  [[nodiscard]] std::uint32_t sector_bytes() const { return table_.sector_bytes(); }

  // Extends the data partition if the disk has grown, and repairs a table that has one bad copy.
  [[nodiscard]] Outcome<> grow(BlockDevice& device);

 private:
  explicit Layout(Gpt table) : table_(std::move(table)) {}

  Gpt table_;
};

// What a disk that is not ours seems to hold, as in "a GPT with 3 partitions".
[[nodiscard]] std::string describe_foreign(BlockDevice& device);

}  // namespace ternmq::storage
