// How much each identity has queued on disk, over all shards, without a lock and in fixed memory.
#pragma once
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace ternmq::broker {

// A count-min sketch. It never underestimates, and overestimates only if other keys share both of a key's counters.
class IdentityUsage {
 public:
  // To subtract, pass the negated amount: the counters wrap around.
  void add(std::uint32_t key, std::uint64_t bytes) {
    low_[key % width].fetch_add(bytes, std::memory_order_relaxed);
    high_[(key >> 16) % width].fetch_add(bytes, std::memory_order_relaxed);
  }

  [[nodiscard]] std::uint64_t of(std::uint32_t key) const {
    return std::min(low_[key % width].load(std::memory_order_relaxed),
                    high_[(key >> 16) % width].load(std::memory_order_relaxed));
  }

 private:
  static constexpr std::size_t width = 4096;

  std::array<std::atomic<std::uint64_t>, width> low_{};
  std::array<std::atomic<std::uint64_t>, width> high_{};
};

}  // namespace ternmq::broker
