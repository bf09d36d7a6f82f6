// Passes objects from one thread to one other, without a lock.
#pragma once
#include <array>
#include <atomic>
#include <cstddef>
#include <memory>

namespace ternmq {

inline constexpr std::size_t cache_line_bytes = 64;

// The counters are sequentially consistent. A consumer sets its sleep flag and then checks the ring again, and weaker
// ordering could lose a wakeup.
template <typename T, std::size_t Capacity>
class SpscRing {
 public:
  // For the producer.
  [[nodiscard]] bool full() const { return pushed_.load(std::memory_order_relaxed) - popped_.load() == Capacity; }

  // For the producer, when the ring is not full.
  void push(std::unique_ptr<T> item) {
    const std::size_t pushed = pushed_.load(std::memory_order_relaxed);
    slots_[pushed % Capacity] = std::move(item);
    pushed_.store(pushed + 1);
  }

  // For the consumer.
  [[nodiscard]] bool empty() const { return popped_.load(std::memory_order_relaxed) == pushed_.load(); }

  // For the consumer. Null when the ring is empty.
  std::unique_ptr<T> pop() {
    if (empty()) {
      return nullptr;
    }
    const std::size_t popped = popped_.load(std::memory_order_relaxed);
    auto item = std::move(slots_[popped % Capacity]);
    popped_.store(popped + 1);
    return item;
  }

 private:
  alignas(cache_line_bytes) std::atomic<std::size_t> pushed_ = 0;
  alignas(cache_line_bytes) std::atomic<std::size_t> popped_ = 0;
  alignas(cache_line_bytes) std::array<std::unique_ptr<T>, Capacity> slots_;
};

}  // namespace ternmq
