// How many connections each source address has, over all shards, without a lock.
#pragma once
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

namespace ternmq::broker {

// A hash table of slots, each with a tag and a count. Two shards may give one address a slot each, so a count is a sum.
class AddressCounts {
 public:
  // With 0, the table is off.
  explicit AddressCounts(std::size_t addresses_max)
      : slots_(addresses_max == 0 ? 0 : (2 * addresses_max / bucket_slots + 1) * bucket_slots) {}

  [[nodiscard]] bool is_on() const { return !slots_.empty(); }

  [[nodiscard]] std::uint32_t of(std::uint64_t hash) {
    std::uint32_t sum = 0;
    for (const Slot& slot : bucket_of(hash)) {
      const std::uint64_t value = slot.load();
      sum += has_tag(value, hash) ? static_cast<std::uint32_t>(value & count_mask) : 0;
    }
    return sum;
  }

  // False, with nothing counted, if the address's part of the table is full.
  [[nodiscard]] bool add(std::uint64_t hash) {
    return change(
               hash, [&](std::uint64_t it) { return has_tag(it, hash); }, 1) ||
           change(hash, [](std::uint64_t it) { return (it & count_mask) == 0; }, 1);
  }

  void remove(std::uint64_t hash) {
    change(hash, [&](std::uint64_t it) { return has_tag(it, hash) && (it & count_mask) != 0; }, -1);
  }

 private:
  using Slot = std::atomic<std::uint64_t>;
  static constexpr std::size_t bucket_slots = 32;
  static constexpr std::uint64_t count_mask = (1U << 24) - 1;

  static bool has_tag(std::uint64_t value, std::uint64_t hash) { return (value ^ hash) <= count_mask; }

  std::span<Slot> bucket_of(std::uint64_t hash) {
    return std::span(slots_).subspan((hash & count_mask) % (slots_.size() / bucket_slots) * bucket_slots, bucket_slots);
  }

  // Changes the count of the first slot that `suits`.
  template <typename Suits>
  bool change(std::uint64_t hash, Suits suits, std::int64_t by) {
    return std::ranges::any_of(bucket_of(hash), [&](Slot& slot) {
      for (std::uint64_t value = slot.load(); suits(value);) {
        if (slot.compare_exchange_weak(value, (hash & ~count_mask) + (value & count_mask) + by)) {
          return true;
        }
      }
      return false;
    });
  }

  std::vector<Slot> slots_;
};

}  // namespace ternmq::broker
