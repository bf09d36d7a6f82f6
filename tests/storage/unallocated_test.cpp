// Which part of someone else's disk the diagnosis may write to.
#include "storage/disk/unallocated.hpp"

#include <gtest/gtest.h>

#include "base/fields.hpp"
#include "sim/simulated_disk.hpp"
#include "storage/disk/gpt.hpp"

namespace ternmq::test {
namespace {

using storage::find_unallocated;
using storage::Span;

class StorageUnallocated : public testing::Test {
 protected:
  StorageUnallocated() {
    put(0, std::vector<std::uint8_t>(mib));
    put(99 * mib, std::vector<std::uint8_t>(mib));
  }

  void put(std::uint64_t offset, Bytes bytes) { ASSERT_TRUE(disk.write(offset, bytes)); }

  static std::vector<std::uint8_t> mbr_of(const std::vector<Span>& partitions) {
    std::vector<std::uint8_t> sector(512);
    std::uint8_t* at = &sector[446];
    for (const Span it : partitions) {
      at = fields::write(fields::write(fields::write(at + 4, 0x83U), static_cast<std::uint32_t>(it.begin / 512)),
                         static_cast<std::uint32_t>(it.size() / 512));
    }
    fields::write(&sector[510], std::uint16_t{0xAA55});
    return sector;
  }

  void put_gpt(const std::vector<Span>& partitions) {
    storage::Gpt table({1, 2}, 512);
    for (std::size_t index = 0; index < partitions.size(); ++index) {
      table.set(3 * index, {{3, 4}, {5, index}, partitions[index]}, "foreign");
    }
    ASSERT_TRUE(table.write(disk));
    put(0, storage::protective_mbr({}, 512));
  }

  SimulatedDisk disk{{.bytes = 100 * mib}};
};

TEST_F(StorageUnallocated, ABlankDiskIsFreeButForItsEnds) {
  EXPECT_EQ(find_unallocated(disk), (Span{16 * mib, 99 * mib}));
  put(99 * mib + 4096, std::vector<std::uint8_t>(512, 1));  // As RAID leaves its mark.
  EXPECT_TRUE(find_unallocated(disk).empty());
}

TEST_F(StorageUnallocated, AFileSystemOnTheWholeDiskLeavesNothing) {
  put(1024, std::vector<std::uint8_t>(512, 1));
  EXPECT_TRUE(find_unallocated(disk).empty());
  std::vector<std::uint8_t> fat = mbr_of({{mib, 2 * mib}});
  fat[0] = 0xEB;
  fat[12] = 2;
  put(0, fat);
  EXPECT_TRUE(find_unallocated(disk).empty());
}

TEST_F(StorageUnallocated, AGptThatIsDamagedOrLeftOverLeavesNothing) {
  put_gpt({{mib, 20 * mib}});
  EXPECT_EQ(find_unallocated(disk), (Span{20 * mib, 99 * mib}));
  put(512, std::vector<std::uint8_t>(512));
  EXPECT_TRUE(find_unallocated(disk).empty());
  put(100 * mib - 512, std::vector<std::uint8_t>(512));
  EXPECT_TRUE(find_unallocated(disk).empty());
}

TEST_F(StorageUnallocated, NoPartitionOfEitherTableIsEverTouched) {
  std::mt19937 random(7);
  const auto draw_partitions = [&] {
    std::vector<Span> partitions(1 + random() % 3);
    for (Span& it : partitions) {
      it.begin = mib + random() % (90 * mib / 512) * 512;
      it.end = it.begin + 512 + random() % (30 * mib / 512) * 512;
    }
    return partitions;
  };
  int found = 0;
  for (int round = 0; round < 60; ++round) {
    std::vector<Span> used = draw_partitions();
    put(0, mbr_of(used));
    if (const std::vector<Span> more = draw_partitions(); round >= 30) {
      put_gpt(more);
      put(0, mbr_of(used));
      used.insert(used.end(), more.begin(), more.end());
    }
    const Span spare = find_unallocated(disk);
    found += spare.empty() ? 0 : 1;
    for (const Span it : used) {
      EXPECT_TRUE(spare.end <= it.begin || it.end <= spare.begin) << round;
    }
    EXPECT_LE(spare.end, 99 * mib);
  }
  EXPECT_GT(found, 50);
}

}  // namespace
}  // namespace ternmq::test
