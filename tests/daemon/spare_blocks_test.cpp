#include "daemon/os/spare_blocks.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <set>

namespace ternmq::host {
namespace {

TEST(SpareBlocks, EachKeptBlockComesBackOnceAndIsLargeEnough) {
  SpareBlocks spares;
  std::set<void*> kept;
  for (std::size_t count = 0; count < 20'000; ++count) {
    void* const block = std::malloc(count % 700 + 1);
    if (spares.keep(block)) {
      kept.insert(block);
    } else {
      std::free(block);
    }
  }
  EXPECT_GT(kept.size(), 1000U);
  EXPECT_LT(kept.size(), 4096U);
  EXPECT_EQ(spares.take(SIZE_MAX), nullptr);
  for (std::size_t bytes = 700; bytes > 300; --bytes) {
    while (void* const block = spares.take(bytes)) {
      EXPECT_GE(malloc_usable_size(block), bytes);
      EXPECT_EQ(kept.erase(block), 1U);
      std::free(block);
    }
  }
  spares.for_each([&](void* block) {
    EXPECT_EQ(kept.erase(block), 1U);
    std::free(block);
  });
  EXPECT_TRUE(kept.empty());
}

}  // namespace
}  // namespace ternmq::host
