#include "daemon/os/memory_use.hpp"

#include <malloc.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <new>

#include "base/text.hpp"
#include "daemon/os/host_files.hpp"
#include "daemon/os/huge_pages.hpp"

namespace ternmq::host {
namespace {

constexpr std::int64_t large_heap_bytes = 64 * mib;

struct alignas(64) Allocated {
  std::atomic<std::int64_t> now = 0;
  std::atomic<std::int64_t> peak = 0;
};
constinit Allocated allocated;
constinit thread_local std::int64_t unreported_bytes = 0;
constinit thread_local std::int64_t batch_bytes = 0;
constinit thread_local SpareBlocks* spare_blocks = nullptr;

void count(void* block, int sign) {
  constexpr std::int64_t header_bytes = sizeof(std::size_t);
  unreported_bytes +=
      block == nullptr ? 0 : sign * (static_cast<std::int64_t>(malloc_usable_size(block)) + header_bytes);
  if (std::abs(unreported_bytes) > batch_bytes) {
    const std::int64_t total = allocated.now.fetch_add(unreported_bytes, std::memory_order_relaxed) + unreported_bytes;
    unreported_bytes = 0;
    if (total > allocated.peak.load(std::memory_order_relaxed)) {
      allocated.peak.store(total, std::memory_order_relaxed);
      if (sign > 0 && total > large_heap_bytes && malloc_usable_size(block) < huge_page_bytes) {
        advise_heap_growth(block);
      }
    }
  }
}

void* counted(void* block) {
  count(block, 1);
  return block;
}

void* allocate_or_throw(std::size_t bytes) {
  void* const block = std::malloc(bytes);
  if (block == nullptr) {
    throw std::bad_alloc();
  }
  if (bytes >= 2 * huge_page_bytes) [[unlikely]] {
    advise_large_block(block, bytes);
  }
  return counted(block);
}

void free_counted(void* block) {
  count(block, -1);
  std::free(block);
}

// A cgroup's limit applies to its descendants, so check each ancestor up to the root.
std::size_t lowest_limit(const std::string& root, std::string_view group, std::string_view file) {
  std::size_t lowest = SIZE_MAX;
  for (;; group = group.substr(0, group.rfind('/'))) {
    const auto text = HostFiles().read(fmt::format("{}{}/{}", root, group, file));
    lowest = std::min(lowest, parse_number<std::size_t>(trim(text.value_or(""))).value_or(SIZE_MAX));
    if (!group.contains('/')) {
      return lowest;
    }
  }
}

}  // namespace

std::size_t memory_for_broker() {
  auto bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  const std::string groups = HostFiles().read("/proc/self/cgroup").value_or("");
  for (const std::string_view line : split(groups, '\n')) {
    const std::string_view group = line.substr(std::min(line.find('/'), line.size()));
    if (line.starts_with("0::")) {
      bytes = std::min(bytes, lowest_limit("/sys/fs/cgroup", group, "memory.max"));
    } else if (line.contains(":memory:")) {
      bytes = std::min(bytes, lowest_limit("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"));
    }
  }
  return bytes / 4 * 3;
}

void count_openssl_memory() {
  CRYPTO_set_mem_functions(
      [](std::size_t bytes, const char* /*file*/, int /*line*/) {
        void* const spare = spare_blocks != nullptr ? spare_blocks->take(bytes) : nullptr;
        return spare != nullptr ? spare : counted(std::malloc(bytes));
      },
      [](void* block, std::size_t bytes, const char* /*file*/, int /*line*/) {
        count(block, -1);
        void* const moved = std::realloc(block, std::max<std::size_t>(bytes, 1));
        return moved != nullptr ? counted(moved) : nullptr;
      },
      [](void* block, const char* /*file*/, int /*line*/) {
        if (block != nullptr && (spare_blocks == nullptr || !spare_blocks->keep(block))) {
          free_counted(block);
        }
      });
}

void count_in_batches() { batch_bytes = 64 * kib; }

// Not under a sanitizer, where a kept block would hide a use after free.
OpensslSpares::OpensslSpares() { spare_blocks = TERNMQ_IS_SANITIZED ? nullptr : &blocks_; }

OpensslSpares::~OpensslSpares() {
  spare_blocks = nullptr;
  blocks_.for_each(free_counted);
}

std::size_t allocated_bytes() { return std::max<std::int64_t>(allocated.now.load(std::memory_order_relaxed), 0); }

void return_freed_memory() {
  constexpr std::int64_t worth_it = 4 * mib;
  const std::int64_t now = allocated.now.load(std::memory_order_relaxed);
  if (allocated.peak.load(std::memory_order_relaxed) > now + now / 2 + worth_it) {
    allocated.peak.store(now, std::memory_order_relaxed);
    end_heap_growth();
    malloc_trim(0);
  }
}

}  // namespace ternmq::host

using ternmq::host::allocate_or_throw;
using ternmq::host::counted;
using ternmq::host::free_counted;

// All forms, since a sanitizer's own do not call each other. Those with an alignment are few, and are not counted.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(std::size_t bytes) { return allocate_or_throw(bytes); }
void* operator new[](std::size_t bytes) { return allocate_or_throw(bytes); }
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return counted(std::malloc(bytes)); }
void* operator new[](std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return counted(std::malloc(bytes)); }
void operator delete(void* block) noexcept { free_counted(block); }
void operator delete[](void* block) noexcept { free_counted(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { free_counted(block); }
void operator delete[](void* block, std::size_t /*bytes*/) noexcept { free_counted(block); }
void operator delete(void* block, const std::nothrow_t& /*tag*/) noexcept { free_counted(block); }
void operator delete[](void* block, const std::nothrow_t& /*tag*/) noexcept { free_counted(block); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
