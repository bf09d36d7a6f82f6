// A growable queue of bytes that owns no memory while it is empty.
#pragma once
#include <cstdint>
#include <utility>

#include "base/block_pool.hpp"
#include "base/bytes.hpp"

namespace ternmq {

class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(BlockPool* pool) : pool_(pool) {}
  Buffer(const Buffer&) = delete;
  Buffer(Buffer&& other) noexcept : pool_(other.pool_) { swap(other); }
  Buffer& operator=(const Buffer&) = delete;
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer(std::move(other)).swap(*this);
    return *this;
  }
  ~Buffer() { clear(); }

  [[nodiscard]] Bytes bytes() const { return {data_ + begin_, size()}; }
  [[nodiscard]] std::size_t size() const { return end_ - begin_; }
  [[nodiscard]] bool empty() const { return begin_ == end_; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

  void reserve(std::size_t more) {
    if (capacity_ - end_ < more) [[unlikely]] {
      grow(more);
    }
  }

  // Adds bytes at the end, which the caller must fill.
  std::uint8_t* extend(std::size_t count) {
    reserve(count);
    std::uint8_t* const at = data_ + end_;
    end_ += static_cast<std::uint32_t>(count);
    return at;
  }

  void append(Bytes more) { copy_bytes(extend(more.size()), more); }
  void drop_back(std::size_t count) { end_ -= static_cast<std::uint32_t>(count); }

  void drop_front(std::size_t count) {
    begin_ += static_cast<std::uint32_t>(count);
    if (empty()) {
      clear();
    }
  }

  void clear() {
    if (data_ != nullptr) {
      BlockPool::give_back(pool_, std::exchange(data_, nullptr), capacity_);
      begin_ = end_ = capacity_ = 0;
    }
  }

  // Hands the content over, and leaves this buffer empty and ready for use.
  [[nodiscard]] Buffer take() { return std::move(*this); }

  // Moves a small remainder out of a large block. Call it before the buffer sits idle.
  void shrink();

  // For a buffer that moves to another thread, since a pool belongs to one thread.
  void rebind(BlockPool* pool) { pool_ = pool; }

 private:
  void swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(pool_, other.pool_);
    std::swap(begin_, other.begin_);
    std::swap(end_, other.end_);
    std::swap(capacity_, other.capacity_);
  }
  void grow(std::size_t more);
  void move_to_block(std::size_t wanted);

  std::uint8_t* data_ = nullptr;
  BlockPool* pool_ = nullptr;
  std::uint32_t begin_ = 0;
  std::uint32_t end_ = 0;
  std::uint32_t capacity_ = 0;
};

}  // namespace ternmq
