// A double-ended queue in one block, which owns no memory while it is empty.
#pragma once
#include <cstdint>
#include <memory>
#include <utility>

#include "base/assert.hpp"
#include "base/block_pool.hpp"
#include "base/pinned.hpp"

namespace ternmq {

template <typename T>
class RingQueue : Pinned {
 public:
  explicit RingQueue(BlockPool* pool = nullptr) : pool_(pool) {}
  ~RingQueue() {
    while (!empty()) {
      pop_back();
    }
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  T& operator[](std::size_t index) { return *place(index); }
  const T& operator[](std::size_t index) const { return *place(index); }
  T& front() { return *place(0); }
  T& back() { return *place(size_ - 1); }

  T& push_back(T item) {
    make_room();
    return *std::construct_at(place(size_++), std::move(item));
  }

  T pop_front() {
    T item = remove(0);
    ++head_;
    release_if_empty();
    return item;
  }

  T pop_back() {
    T item = remove(size_ - 1);
    release_if_empty();
    return item;
  }

  // Takes time proportional to `index`.
  T take(std::size_t index) {
    for (std::size_t i = index; i > 0; --i) {
      std::swap(*place(i), *place(i - 1));
    }
    return pop_front();
  }

  // Visits in order. The predicate may move from an item that it removes.
  template <typename Predicate>
  void remove_if(Predicate removes) {
    std::size_t kept = 0;
    for (std::size_t i = 0; i < size_; ++i) {
      if (!removes(*place(i)) && kept++ != i) {
        *place(kept - 1) = std::move(*place(i));
      }
    }
    while (size_ > kept) {
      pop_back();
    }
  }

  // The index of the first item that fails the test, where all that pass it stand in front.
  template <typename Predicate>
  [[nodiscard]] std::size_t partition_point(Predicate passes) const {
    std::size_t low = 0;
    for (std::size_t high = size_; low < high;) {
      const std::size_t middle = (low + high) / 2;
      if (passes(*place(middle))) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  // For a queue that moves to another thread, since a pool belongs to one thread.
  void rebind(BlockPool* pool) { pool_ = pool; }

 private:
  [[nodiscard]] T* place(std::size_t index) const { return items_ + ((head_ + index) & (capacity_ - 1)); }

  T remove(std::size_t index) {
    TERNMQ_ASSERT(size_ > 0);
    T item = std::move(*place(index));
    std::destroy_at(place(index));
    --size_;
    return item;
  }

  void release_if_empty() {
    if (size_ == 0) {
      BlockPool::give_back(pool_, std::exchange(items_, nullptr), capacity_ * sizeof(T));
      head_ = capacity_ = 0;
    }
  }

  void make_room() {
    if (size_ < capacity_) [[likely]] {
      return;
    }
    const std::uint32_t capacity = capacity_ == 0 ? 8 : 2 * capacity_;
    auto* const items = static_cast<T*>(BlockPool::take(pool_, capacity * sizeof(T)));
    for (std::size_t i = 0; i < size_; ++i) {
      std::construct_at(items + i, std::move(*place(i)));
      std::destroy_at(place(i));
    }
    if (items_ != nullptr) {
      BlockPool::give_back(pool_, items_, capacity_ * sizeof(T));
    }
    items_ = items;
    head_ = 0;
    capacity_ = capacity;
  }

  T* items_ = nullptr;
  BlockPool* pool_;
  std::uint32_t head_ = 0;
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = 0;
};

}  // namespace ternmq
