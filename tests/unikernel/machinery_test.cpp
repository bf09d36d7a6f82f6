// The parts of the unikernel that run on the host as they are.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <thread>

#include "net/wire/checksum.hpp"
#include "unikernel/loop/poll_window.hpp"
#include "unikernel/network/flow_steering.hpp"
#include "unikernel/sys/block_moves.hpp"
#include "unikernel/sys/heap.hpp"
#include "unikernel/sys/jitter.hpp"
#include "unikernel/sys/renamed_memory_functions.hpp"

namespace ternmq::unikernel {
namespace {

using namespace std::chrono_literals;
using Memory = std::vector<std::uint8_t>;

Memory random_bytes(std::size_t size) {
  std::mt19937 random(1);
  Memory bytes(size);
  std::ranges::generate(bytes, [&] { return static_cast<std::uint8_t>(random()); });
  return bytes;
}

// Each size up to where the loops have gone round twice, and then a few.
std::vector<std::size_t> sizes_to_try() {
  std::vector<std::size_t> sizes{1023, 1024, 1025, 1500};
  for (std::size_t size = 0; size <= 530; ++size) {
    sizes.push_back(size);
  }
  return sizes;
}

// The narrow forms are those of a CPU without AVX2.
TEST(MemoryFunctions, MoveAsTheCLibraryDoesAtEverySizeAndOverlap) {
  const Memory original = random_bytes(4800);
  for (const std::size_t size : sizes_to_try()) {
    for (const std::ptrdiff_t distance : {-1550, -129, -128, -33, -16, -1, 0, 1, 15, 32, 127, 128, 1550}) {
      const std::size_t to = 1600 + (size * 7 + static_cast<std::size_t>(distance)) % 64;
      const std::size_t from = to + distance;
      Memory expected = original;
      std::memmove(&expected[to], &expected[from], size);
      Memory ours = original;
      ASSERT_EQ((std::abs(distance) == 1550 ? unikernel_memcpy : unikernel_memmove)(&ours[to], &ours[from], size),
                &ours[to]);
      ASSERT_TRUE(ours == expected) << size << " bytes from " << distance;
      if (size > blocks::short_bytes_max) {
        ours = original;
        blocks::move_long<16>(&ours[to], &ours[from], size);
        ASSERT_TRUE(ours == expected) << size << " narrow bytes from " << distance;
      }
    }
  }
}

TEST(MemoryFunctions, FillAsTheCLibraryDoesAtEverySizeAndAlignment) {
  const Memory original = random_bytes(1700);
  for (const std::size_t size : sizes_to_try()) {
    for (std::size_t to = 64; to < 96; ++to) {
      Memory expected = original;
      std::memset(&expected[to], 0xA5, size);
      Memory ours = original;
      ASSERT_EQ(unikernel_memset(&ours[to], 0x1A5, size), &ours[to]);
      ASSERT_TRUE(ours == expected) << size << " bytes at " << to;
      if (size > blocks::short_bytes_max) {
        ours = original;
        blocks::fill_long<16>(&ours[to], blocks::Block<16>::Vector{} + 0xA5, size);
        ASSERT_TRUE(ours == expected) << size << " narrow bytes at " << to;
      }
    }
  }
}

TEST(MemoryFunctions, CompareAsTheCLibraryDoesWhereverTheBytesDiffer) {
  for (std::size_t size = 1; size < 70; ++size) {
    const Memory left = random_bytes(size);
    ASSERT_EQ(unikernel_memcmp(left.data(), Memory(left).data(), size), 0);
    for (std::size_t at = 0; at < size; ++at) {
      Memory right = left;
      std::ranges::for_each(std::span(right).subspan(at), [](std::uint8_t& it) { it ^= 0x81; });
      ASSERT_EQ(unikernel_memcmp(left.data(), right.data(), size) <=> 0,
                std::memcmp(left.data(), right.data(), size) <=> 0);
      ASSERT_EQ(unikernel_memcmp(left.data(), right.data(), at), 0);
    }
  }
}

class HeapTest : public testing::Test {
 protected:
  struct alignas(abi::page_bytes) Pages {
    std::array<std::uint8_t, 8 * mib> bytes;
  };

  HeapTest() {
    pages->bytes.fill(0xDD);
    heap.take_over(pages->bytes, 0x5EC2'E75E'C2E7'5EC2);
  }

  // Every block holds a mark of its own for as long as it lives.
  void churn(std::uint32_t cpu, std::vector<MutableBytes>& blocks, int steps) {
    std::mt19937 random(cpu);
    const auto mark_of = [](MutableBytes block) {
      return static_cast<std::uint8_t>(processor::address_of(block.data()) / 16);
    };
    for (int step = 0; step < steps; ++step) {
      if (!blocks.empty() && random() % 100 < 45) {
        std::swap(blocks[random() % blocks.size()], blocks.back());
        const MutableBytes block = blocks.back();
        ASSERT_TRUE(block.empty() || (block.front() == mark_of(block) &&
                                      std::memcmp(block.data(), block.data() + 1, block.size() - 1) == 0));
        heap.release(block.data());
        blocks.pop_back();
        continue;
      }
      const std::size_t size = random() % (std::size_t{2} << random() % 17);
      if (auto* const block = static_cast<std::uint8_t*>(heap.allocate(size, cpu))) {
        ASSERT_EQ(processor::address_of(block) % 16, 0);
        ASSERT_GE(heap.usable_bytes(block), size);
        blocks.emplace_back(block, heap.usable_bytes(block));
        std::memset(block, mark_of(blocks.back()), blocks.back().size());
      }
    }
  }

  std::unique_ptr<Pages> pages = std::make_unique<Pages>();
  Heap heap;
};

TEST_F(HeapTest, BlocksNeverOverlapAndAnyCpuMayReleaseThem) {
  std::array<std::vector<MutableBytes>, 2> blocks;
  for (int round = 0; round < 2; ++round) {
    std::swap(blocks[0], blocks[1]);
    const std::jthread other([&] { churn(1, blocks[1], 10'000); });
    churn(0, blocks[0], 10'000);
  }
  ASSERT_LT(heap.free_bytes(), heap.total_bytes() / 4);
  for (const auto& own : blocks) {
    std::ranges::for_each(own, [&](MutableBytes block) { heap.release(block.data()); });
  }
  // Each CPU keeps one slab of each size.
  EXPECT_GT(heap.free_bytes(), heap.total_bytes() - 3 * mib / 2);
}

TEST_F(HeapTest, FreedRunsJoinAgainAndAFullHeapRefuses) {
  std::vector<void*> blocks;
  while (void* const block = heap.allocate(3 * abi::page_bytes, 0)) {
    blocks.push_back(block);
  }
  EXPECT_EQ(blocks.size(), heap.total_bytes() / (3 * abi::page_bytes));
  EXPECT_EQ(heap.allocate(SIZE_MAX, 0), nullptr);
  std::shuffle(blocks.begin(), blocks.end(), std::mt19937(1));
  std::ranges::for_each(blocks, [&](void* block) { heap.release(block); });
  EXPECT_EQ(heap.allocate(heap.total_bytes(), 0), pages->bytes.data());
  EXPECT_EQ(heap.allocate(1, 0), nullptr);
}

TEST_F(HeapTest, PowersOfTwoAreAligned) {
  for (std::size_t size = 16; size <= abi::page_bytes; size *= 2) {
    for (int count = 0; count < 5; ++count) {
      EXPECT_EQ(processor::address_of(heap.allocate(size, 0)) % size, 0);
    }
  }
}

TEST_F(HeapTest, WhatIsFreedIsWipedAndShowsNoAddress) {
  for (const std::size_t size : {16UL, 100UL, 5000UL, 50'000UL}) {
    const std::array blocks{heap.allocate(size, 0), heap.allocate(size, 0)};
    for (void* const block : blocks) {
      std::memset(block, 'k', size);
      heap.release(block);
    }
    const std::string_view left(static_cast<char*>(blocks[1]), size);
    EXPECT_EQ(left.find_first_not_of('\0', 16), std::string_view::npos);
    EXPECT_FALSE(left.contains("kkkk"));
    EXPECT_FALSE(left.contains(std::string_view(reinterpret_cast<const char*>(blocks.data()), sizeof(void*))));
  }
}

TEST_F(HeapTest, MisuseIsCaught) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const std::size_t size : {48UL, 50'000UL}) {
    auto* const block = static_cast<std::uint8_t*>(heap.allocate(size, 0));
    EXPECT_DEATH(heap.release(block + 16), "is_a_block");
    heap.release(block);
    EXPECT_DEATH(heap.release(block), "is_freed_once");
    for (const std::size_t at : {0UL, 8UL, size - 1}) {  // In a small block: the link, the mark, and the rest.
      block[at] ^= 1;
      EXPECT_DEATH(std::ignore = heap.allocate(size, 0), "is_untouched_since_free");
      block[at] ^= 1;
    }
    EXPECT_EQ(heap.allocate(size, 0), block);
  }
  EXPECT_DEATH(heap.release(&heap), "is_a_block");
}

TEST(Jitter, TheHealthTestsRefuseWhatCanBeForeseen) {
  std::mt19937 random(1);
  const auto is_healthy = [](auto duration_at) {
    std::array<std::uint64_t, jitter_samples> durations{};
    for (std::size_t i = 0; i < durations.size(); ++i) {
      durations[i] = duration_at(i);
    }
    return is_healthy_jitter(durations);
  };
  EXPECT_TRUE(is_healthy([&](std::size_t) { return 900 + random() % 4; }));
  EXPECT_FALSE(is_healthy([](std::size_t) { return 900U; }));
  EXPECT_FALSE(is_healthy([](std::size_t i) { return 900 + 3 * i; }));
  EXPECT_FALSE(is_healthy([](std::size_t i) { return 900 + i * i % 37; }));
  EXPECT_FALSE(is_healthy([&](std::size_t i) { return i > 2000 && i < 2200 ? 900 : random(); }));
  EXPECT_FALSE(is_healthy([&](std::size_t i) { return i / 512 == 3 && i % 50 != 49 ? 900 : random(); }));
}

class Polling : public testing::Test {
 protected:
  // Each piece of work comes `gap` after the last. If `is_starved`, that time starts only when the shard stops polling.
  // Returns how long the shard polled.
  Duration work(int count, Duration gap, bool is_starved = false) {
    Duration polled{};
    for (; count > 0; --count) {
      window.on_work(now);
      const RunTime start = now;
      for (; !window.has_ended(now) && (is_starved || now < start + gap); now += 1us) {
        window.on_polled();
      }
      polled += now - start;
      if (is_starved || now < start + gap) {
        now = (is_starved ? now : start) + gap;
        window.on_woken(now);
      }
    }
    return polled;
  }

  PollWindow window;
  RunTime now{1s};
};

TEST_F(Polling, ItBeginsUnderLoadAndEndsWhenWorkIsRare) {
  work(10, 150us);
  EXPECT_EQ(work(1000, 150us), 1000 * 150us);
  EXPECT_LT(work(1, 1ms), 1ms);
  work(10, 50ms);
  EXPECT_EQ(work(10, 50ms), Duration{});
}

TEST_F(Polling, ItIsRareWhileItOnlyDelaysTheWork) {
  EXPECT_LT(work(10'000, 50us, true), 10'000 * 3us);
  work(1000, 50us);
  EXPECT_EQ(work(1000, 50us), 1000 * 50us);
}

class SwitchboardTest : public testing::Test {
 protected:
  static constexpr ShardIndex shards = 3;
  static constexpr net::Flow flow{net::Ipv4{0x0A00'0001}, 40'000, 1883};

  // A TCP segment from 10.0.0.1, whose last byte is its label.
  static Memory segment(std::uint8_t label, std::uint16_t port = flow.remote_port) {
    Memory frame(55);
    const std::map<std::size_t, int> fields{{12, 8},         {14, 0x45}, {17, 41}, {23, 6},    {26, 10},   {29, 1},
                                            {34, port >> 8}, {35, port}, {36, 7},  {37, 0x5B}, {46, 0x50}, {54, label}};
    for (const auto& [at, value] : fields) {
      frame[at] = static_cast<std::uint8_t>(value);
    }
    const std::uint16_t checksum = net::Checksum{}.add(Bytes(frame).subspan(14, 20)).finish();
    frame[24] = static_cast<std::uint8_t>(checksum >> 8);
    frame[25] = static_cast<std::uint8_t>(checksum);
    return frame;
  }

  void arrive(ShardIndex shard, const Memory& frame) {
    if (board.route(shard, {frame})) {
      received[shard].push_back(frame.back());
    }
  }

  std::map<ShardIndex, Memory> settle() {
    for (ShardIndex shard = 0; shard < 2 * shards; ++shard) {
      board.read_inbox(shard % shards,
                       [&](const net::IncomingFrame& it) { received[shard % shards].push_back(it.bytes.back()); });
    }
    return std::exchange(received, {});
  }

  ShardIndex first_owner() {
    arrive(0, segment(0));
    return settle().begin()->first;
  }

  static KeyedHash keyed() {
    KeyedHash hash;
    std::ranges::copy(random_bytes(hash.key.size()), hash.key.begin());
    return hash;
  }

  FlowSteering board{shards, keyed(), 4 * kib};
  std::map<ShardIndex, Memory> received;
};

TEST_F(SwitchboardTest, NewFlowsSpreadOverTheShardsAndAnArpReplyReachesAll) {
  for (std::uint16_t port = 0; port < 60; ++port) {
    arrive(0, segment(0, port));
  }
  EXPECT_EQ(settle().size(), shards);
  Memory arp(42);
  std::ranges::copy(Memory{8, 6, 0, 1, 8, 0, 6, 4, 0, 2, 2, 0, 0, 0, 0, 1, 10, 0, 0, 1}, arp.begin() + 12);
  arrive(1, arp);
  EXPECT_EQ(settle(), (std::map<ShardIndex, Memory>{{0, {0}}, {1, {0}}, {2, {0}}}));
}

TEST_F(SwitchboardTest, FramesFollowAFlowThatMovesAndNoneIsLost) {
  const ShardIndex first = first_owner();
  const ShardIndex home = (first + 1) % shards;
  arrive(home, segment(1));
  board.begin_move(flow);
  EXPECT_TRUE(settle().empty());
  arrive(first, segment(2));
  board.end_move(home, flow);
  arrive((first + 2) % shards, segment(3));
  EXPECT_EQ(settle(), (std::map<ShardIndex, Memory>{{home, {1, 2, 3}}}));
  board.forget(flow);
  EXPECT_EQ(first_owner(), first);
}

TEST_F(SwitchboardTest, OnlyTheShardThatGetsAFlowsFramesMayBeginIt) {
  const ShardIndex first = first_owner();
  for (ShardIndex shard = 0; shard < shards; ++shard) {
    EXPECT_EQ(board.may_begin(shard, flow), shard == first);
  }
  board.end_move((first + 1) % shards, flow);
  for (ShardIndex shard = 0; shard < shards; ++shard) {
    EXPECT_FALSE(board.may_begin(shard, flow));
  }
  board.forget(flow);
  EXPECT_TRUE(board.may_begin(first, flow));
}

TEST_F(SwitchboardTest, ASleeperIsWokenOnceAndAFullInboxCountsItsDrops) {
  const ShardIndex owner = first_owner();
  const ShardIndex other = (owner + 1) % shards;
  ASSERT_TRUE(board.may_sleep(owner));
  arrive(other, segment(0));
  EXPECT_EQ(board.take_sleepers(other), 1U << owner);
  for (int count = 1; count < 100; ++count) {
    arrive(other, segment(0));
  }
  EXPECT_EQ(board.take_sleepers(other), 0);
  EXPECT_FALSE(board.may_sleep(owner));
  EXPECT_GT(board.dropped_frames(), 0);
  EXPECT_EQ(settle()[owner].size() + board.dropped_frames(), 100);
}

}  // namespace
}  // namespace ternmq::unikernel
