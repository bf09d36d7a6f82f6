#include "unikernel/bus/dma.hpp"

#include <algorithm>
#include <cstring>

#include "unikernel/runtime/allocation.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {
namespace {

std::uintptr_t offset_in_heap(const void* place) { return processor::address_of(place) - kernel::start().heap.address; }

}  // namespace

MutableBytes take_dma_memory(std::size_t bytes) {
  constexpr std::size_t smallest_run = 3 * abi::page_bytes;
  void* const block = heap().allocate(std::max(bytes, smallest_run), kernel::this_cpu());
  if (block == nullptr || offset_in_heap(block) + bytes > kernel::start().contiguous_bytes) {
    kernel::refuse("this machine has too little memory for its devices; give it at least 64 MiB");
  }
  const std::size_t whole_bytes = (bytes + abi::page_bytes - 1) / abi::page_bytes * abi::page_bytes;
  std::memset(block, 0, whole_bytes);
  kernel::call(abi::Call::share_memory, processor::address_of(block), whole_bytes);
  return {static_cast<std::uint8_t*>(block), bytes};
}

std::uint64_t physical_address(const void* in_dma_memory) {
  return kernel::start().heap_physical + offset_in_heap(in_dma_memory);
}

}  // namespace ternmq::unikernel
