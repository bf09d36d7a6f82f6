#include "unikernel/sys/heap.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/assert.hpp"
#include "base/hardening.hpp"

namespace ternmq::unikernel {
namespace {

using abi::page_bytes;

constexpr std::size_t fine_bytes_max = 512;
constexpr std::size_t small_bytes_max = 8192;

// Size classes: steps of 16 bytes up to 512, the range of per-connection objects, and then four steps per doubling.
constexpr std::size_t class_of(std::size_t bytes) {
  if (bytes <= fine_bytes_max) {
    return bytes == 0 ? 0 : (bytes - 1) / 16;
  }
  const std::size_t width = std::bit_width(bytes - 1);
  return 32 + 4 * (width - 10) + ((bytes - 1) >> (width - 3)) % 4;
}

struct Shape {
  std::uint16_t block_bytes;
  std::uint16_t blocks;
  std::uint32_t pages;
};

constexpr auto shapes = [] {
  std::array<Shape, Heap::size_classes> all{};
  for (std::size_t bytes = 16; bytes <= small_bytes_max; bytes += 16) {
    std::size_t slab_bytes = page_bytes;
    while (slab_bytes < 4 * bytes || slab_bytes % bytes > slab_bytes / 32) {
      slab_bytes += page_bytes;
    }
    all[class_of(bytes)] = {static_cast<std::uint16_t>(bytes), static_cast<std::uint16_t>(slab_bytes / bytes),
                            static_cast<std::uint32_t>(slab_bytes / page_bytes)};
  }
  return all;
}();

// The size is a multiple of 16.
bool is_zero(const void* memory, std::size_t bytes) {
  using Pair [[gnu::vector_size(16), gnu::may_alias]] = std::uint64_t;
  Pair bits{};
#pragma GCC unroll 4
  for (const Pair pair : std::span(static_cast<const Pair*>(memory), bytes / sizeof(Pair))) {
    bits |= pair;
  }
  return (bits[0] | bits[1]) == 0;
}

void wipe(void* memory, std::size_t bytes) {
  if (is_hardened) {
    std::memset(memory, 0, bytes);
  }
}

template <typename Visit>
void for_each_piece(std::uint8_t* memory, std::size_t bytes, Visit visit) {
  for (; bytes > mib && Heap::between_pieces != nullptr; memory += mib, bytes -= mib) {
    visit(memory, mib);
    Heap::between_pieces();
  }
  visit(memory, bytes);
}

}  // namespace

void Heap::take_over(MutableBytes memory, std::uint64_t secret) {
  secret_ = secret;
  page_count_ = static_cast<std::uint32_t>(memory.size() / (page_bytes + sizeof(Page)));
  base_ = memory.data();
  pages_ = reinterpret_cast<Page*>(start_of(page_count_));
  free_pages_ = page_count_;
  add_free_run(0, page_count_);
}

void* Heap::allocate(std::size_t bytes, std::uint32_t cpu) {
  if (bytes <= small_bytes_max) [[likely]] {
    return allocate_small(class_of(bytes), cpu);
  }
  if (bytes > total_bytes()) {
    return nullptr;
  }
  const PageIndex run = take_run(static_cast<std::uint32_t>((bytes + page_bytes - 1) / page_bytes), Use::large);
  return run == no_page ? nullptr : start_of(run);
}

void Heap::release(void* block) {
  const PageIndex first = first_page_of(block);
  if (pages_[first].use == Use::slab) [[likely]] {
    release_small(first, block);
  } else {
    const bool is_freed_once = pages_[first].use == Use::large;
    TERNMQ_ASSERT(is_freed_once);
    const bool is_a_block = block == start_of(first);
    TERNMQ_ASSERT(is_a_block);
    give_back_run(first);
  }
}

std::size_t Heap::usable_bytes(const void* block) const {
  const Page& run = pages_[first_page_of(block)];
  return run.use == Use::slab ? shapes[run.size_class].block_bytes : run.run_pages * page_bytes;
}

Heap::PageIndex Heap::first_page_of(const void* block) const {
  const auto offset = static_cast<std::size_t>(static_cast<const std::uint8_t*>(block) - base_);
  const bool is_a_block = offset < total_bytes() && pages_[offset / page_bytes].first <= offset / page_bytes;
  TERNMQ_ASSERT(is_a_block);
  return pages_[offset / page_bytes].first;
}

void Heap::push(RunList& list, PageIndex run) {
  pages_[run].next = list.head;
  pages_[run].previous = no_page;
  if (list.head != no_page) {
    pages_[list.head].previous = run;
  }
  list.head = run;
}

void Heap::unlink(RunList& list, PageIndex run) {
  const Page& page = pages_[run];
  (page.previous == no_page ? list.head : pages_[page.previous].next) = page.next;
  if (page.next != no_page) {
    pages_[page.next].previous = page.previous;
  }
}

void Heap::mark(PageIndex first, std::uint32_t count, Use use) {
  const Page page{.first = first, .run_pages = count, .use = use};
  std::fill_n(pages_ + first, use == Use::slab ? count : 1, page);
  pages_[first + count - 1] = page;
}

Heap::RunList& Heap::free_list_for(std::uint32_t count) { return free_runs_[std::bit_width(count)]; }

void Heap::add_free_run(PageIndex first, std::uint32_t count) {
  mark(first, count, Use::free);
  push(free_list_for(count), first);
}

// Only the first list can hold runs that are too short.
Heap::PageIndex Heap::find_run(std::uint32_t count, std::uint32_t probes_max) {
  for (const RunList* list = &free_list_for(count); list != free_runs_.end(); ++list) {
    std::uint32_t probes = 0;
    for (PageIndex run = list->head; run != no_page && probes++ < probes_max; run = pages_[run].next) {
      if (pages_[run].run_pages >= count) {
        return run;
      }
    }
  }
  return no_page;
}

Heap::PageIndex Heap::take_run(std::uint32_t count, Use use) {
  std::unique_lock guard(runs_lock_);
  PageIndex run = find_run(count, 8);
  run = run != no_page ? run : find_run(count, UINT32_MAX);
  if (run == no_page) {
    return no_page;
  }
  const std::uint32_t length = pages_[run].run_pages;
  unlink(free_list_for(length), run);
  if (length > count) {
    add_free_run(run + count, length - count);
  }
  mark(run, count, use);
  free_pages_ -= count;
  const std::uint32_t used_before = std::clamp(untouched_from_, run, run + count) - run;
  untouched_from_ = std::max(untouched_from_, run + count);
  guard.unlock();
  for_each_piece(start_of(run), used_before * page_bytes, [](const void* piece, std::size_t bytes) {
    const bool is_untouched_since_free = !is_hardened || is_zero(piece, bytes);
    TERNMQ_ASSERT(is_untouched_since_free);
  });
  return run;
}

void Heap::give_back_run(PageIndex first) {
  for_each_piece(start_of(first), pages_[first].run_pages * page_bytes, wipe);
  const std::scoped_lock guard(runs_lock_);
  PageIndex end = first + pages_[first].run_pages;
  free_pages_ += end - first;
  pages_[first].use = Use::free;
  if (end < page_count_ && pages_[end].use == Use::free) {
    unlink(free_list_for(pages_[end].run_pages), end);
    end += pages_[end].run_pages;
  }
  if (first > 0 && pages_[first - 1].use == Use::free) {
    first = pages_[first - 1].first;
    unlink(free_list_for(pages_[first].run_pages), first);
  }
  add_free_run(first, end - first);
}

std::uint64_t Heap::mask_of(const void* block) const { return secret_ ^ reinterpret_cast<std::uintptr_t>(block); }

bool Heap::is_carved_block(PageIndex slab, const void* block) const {
  const std::uint32_t block_bytes = shapes[pages_[slab].size_class].block_bytes;
  const auto offset = static_cast<std::size_t>(static_cast<const std::uint8_t*>(block) - start_of(slab));
  return offset < std::size_t{pages_[slab].carved_blocks} * block_bytes &&
         static_cast<std::uint32_t>(offset) % block_bytes == 0;
}

void* Heap::reuse_block(PageIndex slab) {
  FreeBlock* const block = pages_[slab].free_blocks;
  const auto [masked_next, mark] = std::exchange(*block, {});
  auto* const next = reinterpret_cast<FreeBlock*>(masked_next ^ mask_of(block));  // NOLINT(performance-no-int-to-ptr)
  const bool is_untouched_since_free =
      !is_hardened || (mark == std::rotl(mask_of(block), 32) && (next == nullptr || is_carved_block(slab, next)) &&
                       is_zero(block + 1, shapes[pages_[slab].size_class].block_bytes - sizeof(FreeBlock)));
  TERNMQ_ASSERT(is_untouched_since_free);
  pages_[slab].free_blocks = next;
  return block;
}

void* Heap::allocate_small(std::size_t size_class, std::uint32_t cpu) {
  const Shape shape = shapes[size_class];
  const std::scoped_lock guard(arenas_[cpu].lock);
  RunList& list = arenas_[cpu].slabs_with_room[size_class];
  if (list.head == no_page) [[unlikely]] {
    const PageIndex run = take_run(shape.pages, Use::slab);
    if (run == no_page) {
      return nullptr;
    }
    pages_[run].size_class = static_cast<std::uint8_t>(size_class);
    pages_[run].cpu = static_cast<std::uint8_t>(cpu);
    push(list, run);
  }
  Page& slab = pages_[list.head];
  void* const block = slab.free_blocks != nullptr
                          ? reuse_block(list.head)
                          : start_of(list.head) + std::size_t{slab.carved_blocks++} * shape.block_bytes;
  if (++slab.used_blocks == shape.blocks) {
    unlink(list, list.head);
  }
  return block;
}

void Heap::release_small(PageIndex first, void* block) {
  Page& slab = pages_[first];
  Arena& arena = arenas_[slab.cpu];
  const std::scoped_lock guard(arena.lock);
  RunList& list = arena.slabs_with_room[slab.size_class];
  const bool is_a_block = !is_hardened || is_carved_block(first, block);
  TERNMQ_ASSERT(is_a_block);
  const std::uint64_t mark = std::rotl(mask_of(block), 32);
  const bool is_freed_once = !is_hardened || static_cast<FreeBlock*>(block)->mark != mark;
  TERNMQ_ASSERT(is_freed_once);
  wipe(block, shapes[slab.size_class].block_bytes);
  slab.free_blocks = new (block) FreeBlock{reinterpret_cast<std::uintptr_t>(slab.free_blocks) ^ mask_of(block), mark};
  if (slab.used_blocks-- == shapes[slab.size_class].blocks) {
    push(list, first);
  } else if (slab.used_blocks == 0 && (slab.next != no_page || slab.previous != no_page)) {
    // Keep the last slab, so that allocating and freeing one block repeatedly does not take a new run each time.
    unlink(list, first);
    give_back_run(first);
  }
}

}  // namespace ternmq::unikernel
