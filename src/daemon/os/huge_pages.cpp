#include "daemon/os/huge_pages.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <utility>

namespace ternmq::host {
namespace {

// With the larger M_TOP_PAD, glibc makes a thread's new heap writable all at once, instead of page by page.
constexpr int usual_top_pad = 128 << 10;
constexpr int growing_top_pad = 64 << 20;

constinit std::atomic<bool> is_growing = false;
constinit thread_local std::uintptr_t advised_page = 0;

std::uintptr_t next_huge_page(const void* block) {
  return (reinterpret_cast<std::uintptr_t>(block) | (huge_page_bytes - 1)) + 1;
}

// It is only advice, so it does no harm to a range that is not the heap's.
void advise(std::uintptr_t start, std::size_t bytes, int advice) {
  madvise(reinterpret_cast<void*>(start), bytes, advice);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

void advise_large_block(void* block, std::size_t bytes) {
  advise(next_huge_page(block), (bytes / huge_page_bytes - 1) * huge_page_bytes, MADV_HUGEPAGE);
}

// Only the huge page that the heap reaches next is advised. Otherwise the kernel would refill what a trim releases.
void advise_heap_growth(void* block) {
  const std::uintptr_t page = next_huge_page(block);
  if (const std::uintptr_t last = std::exchange(advised_page, page); last != page) {
    if (!is_growing.exchange(true)) {
      mallopt(M_TOP_PAD, growing_top_pad);
    }
    advise(last, last != 0 ? huge_page_bytes : 0, MADV_NOHUGEPAGE);
    advise(page, huge_page_bytes, MADV_HUGEPAGE);
  }
}

void end_heap_growth() {
  if (is_growing.exchange(false)) {
    mallopt(M_TOP_PAD, usual_top_pad);
  }
}

}  // namespace ternmq::host
