// The unikernel's allocator: runs of pages for large blocks, and each CPU's own slabs for small ones.
#pragma once
#include <array>
#include <atomic>
#include <cstdint>

#include "base/bytes.hpp"
#include "base/pinned.hpp"
#include "unikernel/sys/abi.hpp"
#include "unikernel/sys/spin_lock.hpp"

namespace ternmq::unikernel {

// Any CPU may release any block. Blocks are aligned to 16 bytes. A block whose size is a power of two is aligned to
// that size, up to a page. Memory is used from the lowest address up, and a page that was never handed out is never
// touched. In a hardened build, freed memory is zeroed, and checked when it is reused. Misuse fails an assertion.
class Heap : Pinned {
 public:
  // The memory begins on a page boundary, and need not be cleared.
  void take_over(MutableBytes memory, std::uint64_t secret);

  // Null if there is no room.
  [[nodiscard]] void* allocate(std::size_t bytes, std::uint32_t cpu);
  void release(void* block);
  [[nodiscard]] std::size_t usable_bytes(const void* block) const;

  [[nodiscard]] std::size_t total_bytes() const { return std::size_t{page_count_} * abi::page_bytes; }
  // In whole pages: the room inside slabs does not count.
  [[nodiscard]] std::size_t free_bytes() const {
    return std::size_t{free_pages_.load(std::memory_order_relaxed)} * abi::page_bytes;
  }

  static constexpr std::size_t size_classes = 48;
  // Called after each MiB but the last of a block that is checked or cleared, with no lock held.
  static inline void (*between_pieces)() = nullptr;

 private:
  using PageIndex = std::uint32_t;
  static constexpr PageIndex no_page = UINT32_MAX;

  enum class Use : std::uint8_t { free, large, slab };

  // Both words are masked with the secret, so that a stray write cannot redirect the free list, and a stray read does
  // not reveal an address.
  struct FreeBlock {
    std::uint64_t next;
    std::uint64_t mark;
  };

  // Valid for the first and last page of every run, and for all pages of a slab.
  struct Page {
    PageIndex first;
    std::uint32_t run_pages;
    PageIndex next;
    PageIndex previous;
    Use use;
    // Only in a slab's first page.
    std::uint8_t size_class;
    std::uint8_t cpu;
    std::uint16_t used_blocks;
    std::uint16_t carved_blocks;  // The blocks after these were never handed out.
    FreeBlock* free_blocks;
  };

  // A list of runs, linked through their first pages.
  struct RunList {
    PageIndex head = no_page;
  };

  struct alignas(64) Arena {
    SpinLock lock;
    std::array<RunList, size_classes> slabs_with_room;
  };

  [[nodiscard]] PageIndex first_page_of(const void* block) const;
  [[nodiscard]] std::uint8_t* start_of(PageIndex page) const { return base_ + std::size_t{page} * abi::page_bytes; }
  void push(RunList& list, PageIndex run);
  void unlink(RunList& list, PageIndex run);

  void mark(PageIndex first, std::uint32_t count, Use use);
  void add_free_run(PageIndex first, std::uint32_t count);
  RunList& free_list_for(std::uint32_t count);
  PageIndex find_run(std::uint32_t count, std::uint32_t probes_max);
  PageIndex take_run(std::uint32_t count, Use use);
  void give_back_run(PageIndex first);

  [[nodiscard]] std::uint64_t mask_of(const void* block) const;
  [[nodiscard]] bool is_carved_block(PageIndex slab, const void* block) const;
  void* reuse_block(PageIndex slab);
  void* allocate_small(std::size_t size_class, std::uint32_t cpu);
  void release_small(PageIndex first, void* block);

  std::uint8_t* base_ = nullptr;
  Page* pages_ = nullptr;
  std::uint32_t page_count_ = 0;
  std::uint64_t secret_ = 0;
  std::array<Arena, abi::cpus_max> arenas_;
  SpinLock runs_lock_;                 // Taken after an arena's.
  std::array<RunList, 33> free_runs_;  // By the bit width of their length.
  PageIndex untouched_from_ = 0;
  std::atomic<std::uint32_t> free_pages_ = 0;
};

}  // namespace ternmq::unikernel
