// Asks the kernel for huge pages where the heap is large. They make it cheaper both to fill and to read.
#pragma once
#include <cstddef>

namespace ternmq::host {

inline constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

// For a block of several huge pages that has not been touched yet.
void advise_large_block(void* block, std::size_t bytes);
// For a small block that has just made a large heap grow. A small heap would waste much of a huge page.
void advise_heap_growth(void* block);
// Before the heap is trimmed.
void end_heap_growth();

}  // namespace ternmq::host
