// Memory for DMA.
#pragma once
#include <cstdint>

#include "base/bytes.hpp"

namespace ternmq::unikernel {

// The memory is page-aligned, zeroed and never freed. Allocate it before the heap fills: only the heap's start is
// physically contiguous.
MutableBytes take_dma_memory(std::size_t bytes);
std::uint64_t physical_address(const void* in_dma_memory);

}  // namespace ternmq::unikernel
