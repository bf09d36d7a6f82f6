#include "platform/baremetal/runtime/allocation.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <new>

#include "platform/baremetal/nucleus.hpp"

namespace ternmq::metal {
namespace {

constinit Heap the_heap;

// Before any constructor that allocates.
[[gnu::constructor(101)]] void take_memory() {
  const abi::Region memory = nucleus::start().heap;
  the_heap.take_over({processor::at_address<std::uint8_t>(memory.address), memory.bytes});
}

}  // namespace

Heap& heap() { return the_heap; }

}  // namespace ternmq::metal

using ternmq::metal::heap;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

void* malloc(std::size_t bytes) noexcept { return heap().allocate(bytes, ternmq::metal::nucleus::this_cpu()); }

void free(void* block) noexcept {
  if (block != nullptr) {
    heap().release(block);
  }
}

void* calloc(std::size_t count, std::size_t each) noexcept {
  std::size_t bytes = 0;
  void* const block = __builtin_mul_overflow(count, each, &bytes) ? nullptr : malloc(bytes);
  return block == nullptr ? nullptr : std::memset(block, 0, bytes);
}

void* realloc(void* block, std::size_t bytes) noexcept {
  const std::size_t old_bytes = block == nullptr ? 0 : heap().usable_bytes(block);
  if (block != nullptr && bytes <= old_bytes && bytes >= old_bytes / 2) {
    return block;
  }
  void* const moved = malloc(bytes);
  if (moved != nullptr && block != nullptr) {
    std::memcpy(moved, block, std::min(bytes, old_bytes));
    free(block);
  }
  return moved;
}
}

void* operator new(std::size_t bytes) {
  void* const block = malloc(bytes);
  if (block == nullptr) [[unlikely]] {
    ternmq::metal::nucleus::fail("out of memory; give the machine more, or lower the limits of queued messages");
  }
  return block;
}

void* operator new(std::size_t bytes, std::align_val_t /*alignment*/) {
  return operator new(bytes < ternmq::abi::page_bytes * 2 ? std::bit_ceil(bytes) : bytes);
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return malloc(bytes); }
void* operator new[](std::size_t bytes) { return operator new(bytes); }

void operator delete(void* block) noexcept { free(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { free(block); }
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept { free(block); }
void operator delete[](void* block) noexcept { free(block); }
void operator delete[](void* block, std::size_t /*bytes*/) noexcept { free(block); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
