#include "unikernel/runtime/allocation.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <new>

#include "base/hardening.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {
namespace {

constinit Heap the_heap;

// Each CPU updates its own counter. A block can be freed on another CPU, so only the sum is meaningful.
struct alignas(64) Tally {
  std::atomic<std::size_t> bytes = 0;
};
constinit std::array<Tally, abi::cpus_max> library_tallies;

void tally(std::size_t change) {
  std::atomic<std::size_t>& own = library_tallies[kernel::this_cpu()].bytes;
  own.store(own.load(std::memory_order_relaxed) + change, std::memory_order_relaxed);
}

bool tags_blocks() { return is_hardened && processor::tags_memory(kernel::platform().machine); }

void* untagged(void* block) {
  return processor::at_address<void>(processor::without_tag(processor::address_of(block)));
}

std::size_t usable_bytes(void* block) { return the_heap.usable_bytes(untagged(block)); }

void* allocate(std::size_t bytes) {
  void* const block = the_heap.allocate(bytes, kernel::this_cpu());
  return tags_blocks() && block != nullptr ? processor::give_tag(block, usable_bytes(block)) : block;
}

void release(void* block) {
  if (block == nullptr) {
    return;
  }
  if (tags_blocks()) {
    static_cast<void>(std::uint8_t{*static_cast<volatile std::uint8_t*>(block)});  // A stale pointer faults here.
    processor::clear_tag(untagged(block), usable_bytes(block));
  }
  the_heap.release(untagged(block));
}

// The heap aligns a small block whose size is a power of two to that size, and a large one to a page.
std::size_t naturally_aligned_size(std::size_t bytes) {
  return bytes < abi::page_bytes * 2 ? std::bit_ceil(bytes) : bytes;
}

// Before any constructor that allocates.
[[gnu::constructor(101)]] void take_memory() {
  const abi::Region memory = kernel::start().heap;
  std::array<std::uint64_t, 1> from_cpu{};
  processor::fill_random(kernel::platform().machine, from_cpu);
  the_heap.take_over({processor::at_address<std::uint8_t>(memory.address), memory.bytes},
                     from_cpu[0] ^ kernel::start().random);
}

}  // namespace

Heap& heap() { return the_heap; }

std::size_t library_bytes() {
  std::size_t sum = 0;
  for (std::uint32_t cpu = 0; cpu < kernel::platform().cpu_count; ++cpu) {
    sum += library_tallies[cpu].bytes.load(std::memory_order_relaxed);
  }
  return sum;
}

}  // namespace ternmq::unikernel

using namespace ternmq::unikernel;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

void* malloc(std::size_t bytes) noexcept {
  void* const block = allocate(bytes);
  if (block != nullptr) {
    tally(usable_bytes(block));
  }
  return block;
}

void free(void* block) noexcept {
  if (block != nullptr) {
    tally(-usable_bytes(block));
    release(block);
  }
}

void* calloc(std::size_t count, std::size_t each) noexcept {
  std::size_t bytes = 0;
  void* const block = __builtin_mul_overflow(count, each, &bytes) ? nullptr : malloc(bytes);
  return block == nullptr ? nullptr : std::memset(block, 0, bytes);
}

int posix_memalign(void** block, std::size_t alignment, std::size_t bytes) noexcept {
  if (alignment > ternmq::abi::page_bytes) {
    return EINVAL;
  }
  *block = malloc(naturally_aligned_size(std::max(bytes, alignment)));
  return *block != nullptr ? 0 : ENOMEM;
}

void* realloc(void* block, std::size_t bytes) noexcept {
  const std::size_t old_bytes = block == nullptr ? 0 : usable_bytes(block);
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
  void* const block = allocate(bytes);
  if (block == nullptr) [[unlikely]] {
    kernel::fail("out of memory; give the machine more");
  }
  return block;
}

void* operator new(std::size_t bytes, std::align_val_t /*alignment*/) {
  return operator new(naturally_aligned_size(bytes));
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return allocate(bytes); }
void* operator new[](std::size_t bytes) { return operator new(bytes); }

void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { release(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { release(block); }
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept { release(block); }
void operator delete[](void* block) noexcept { release(block); }
void operator delete[](void* block, std::size_t /*bytes*/) noexcept { release(block); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
