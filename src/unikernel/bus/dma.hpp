// Memory that a device can reach.
#pragma once
#include <cstdint>

#include "base/bytes.hpp"

namespace ternmq::metal {

// Starts on a page boundary, is cleared, and is never freed. Take it before the heap fills.
MutableBytes take_dma_memory(std::size_t bytes);
std::uint64_t physical_address(const void* in_dma_memory);

}  // namespace ternmq::metal
