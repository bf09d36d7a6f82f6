// Keeps one shard's freed memory blocks for reuse, so that steady traffic stays off the heap.
#pragma once
#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

#include "base/block_sizes.hpp"
#include "base/bytes.hpp"
#include "base/pinned.hpp"

namespace ternmq {

// Every block is a heap allocation of its own, so one may be given back to another shard's pool.
// A null pool stands for the plain heap.
class BlockPool : Pinned {
 public:
  ~BlockPool() {
    for (FreeBlock* block : free_) {
      while (block != nullptr) {
        ::operator delete(std::exchange(block, block->next));
      }
    }
  }

  // The real capacity of a block that is requested with this size.
  static constexpr std::size_t block_size(std::size_t size) {
    return size > block_sizes::largest ? size : block_sizes::size_of(block_sizes::class_of(size));
  }

  // For a small machine, before any pool is used.
  static void limit_kept_bytes(std::size_t bytes) { kept_bytes_max = std::min(kept_bytes_max, bytes); }

  static void* take(BlockPool* pool, std::size_t size) {
    if (pool != nullptr && size <= block_sizes::largest) {
      FreeBlock*& head = pool->free_[block_sizes::class_of(size)];
      if (head != nullptr) {
        pool->kept_bytes_ -= block_size(size);
        __builtin_prefetch(head->next);  // A fan-out takes thousands of blocks that have left the CPU's cache.
        return std::exchange(head, head->next);
      }
    }
    return ::operator new(block_size(size));
  }

  static void give_back(BlockPool* pool, void* block, std::size_t size) {
    if (pool == nullptr || size > block_sizes::largest || pool->kept_bytes_ + size > kept_bytes_max) {
      ::operator delete(block);
      return;
    }
    FreeBlock*& head = pool->free_[block_sizes::class_of(size)];
    head = new (block) FreeBlock{head};
    pool->kept_bytes_ += block_size(size);
  }

 private:
  struct FreeBlock {
    FreeBlock* next;
  };

  // The sanitizer build sets this to 0: a kept block would hide a use after free.
  static inline std::size_t kept_bytes_max = TERNMQ_POOL_MIB * mib;

  std::array<FreeBlock*, block_sizes::classes> free_{};
  std::size_t kept_bytes_ = 0;
};

// Owns an object in a pool's block. The object is built from its pool, and keeps it as `pool`.
template <typename T>
struct Recycle {
  void operator()(T* object) const {
    BlockPool* const home = object->pool;
    std::destroy_at(object);
    BlockPool::give_back(home, object, sizeof(T));
  }
};

template <typename T>
using Pooled = std::unique_ptr<T, Recycle<T>>;

template <typename T>
Pooled<T> make_pooled(BlockPool& pool) {
  return Pooled<T>(new (BlockPool::take(&pool, sizeof(T))) T(&pool));
}

}  // namespace ternmq
