// Finds objects that live elsewhere by a hash, in one flat table.
#pragma once
#include <cstdint>
#include <utility>
#include <vector>

#include "base/prefetch.hpp"

namespace ternmq {

template <typename T>
class HashIndex {
 public:
  template <typename Matches>
  [[nodiscard]] T* find(std::uint64_t hash, Matches matches) const {
    for (std::size_t at = hash & mask(); entries_[at].item != nullptr; at = (at + 1) & mask()) {
      if (entries_[at].hash == static_cast<std::uint32_t>(hash) && matches(*entries_[at].item)) {
        return entries_[at].item;
      }
    }
    return nullptr;
  }

  // For many lookups in a large table. Call each for a whole batch of hashes, so that their cache misses overlap.
  [[gnu::always_inline]] void prefetch_entry(std::uint64_t hash) const { __builtin_prefetch(&entries_[hash & mask()]); }
  [[gnu::always_inline]] void prefetch_item(std::uint64_t hash) const {
    prefetch(find(hash, [](const T& /*item*/) { return true; }));
  }

  void insert(std::uint64_t hash, T& item) {
    if (++size_ > entries_.size() / 4 * 3) {
      resize(2 * entries_.size());
    }
    place({static_cast<std::uint32_t>(hash), &item});
  }

  // The item must be in the index.
  void erase(std::uint64_t hash, const T& item) {
    std::size_t hole = hash & mask();
    while (entries_[hole].item != &item) {
      hole = (hole + 1) & mask();
    }
    // Closing the hole keeps every entry reachable without tombstones.
    for (std::size_t at = (hole + 1) & mask(); entries_[at].item != nullptr; at = (at + 1) & mask()) {
      if (((at - entries_[at].hash) & mask()) >= ((at - hole) & mask())) {
        entries_[std::exchange(hole, at)] = entries_[at];
      }
    }
    entries_[hole] = {};
    if (--size_ < entries_.size() / 8 && entries_.size() > smallest_table) {
      resize(entries_.size() / 2);
    }
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Entry& entry : entries_) {
      if (entry.item != nullptr) {
        visit(*entry.item);
      }
    }
  }

  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  // Packed, since every idle session costs about two entries.
  struct [[gnu::packed]] Entry {
    std::uint32_t hash = 0;
    T* item = nullptr;
  };
  static constexpr std::size_t smallest_table = 16;

  [[nodiscard]] std::size_t mask() const { return entries_.size() - 1; }

  void place(Entry entry) {
    std::size_t at = entry.hash & mask();
    while (entries_[at].item != nullptr) {
      at = (at + 1) & mask();
    }
    entries_[at] = entry;
  }

  void resize(std::size_t capacity) {
    for (const Entry& entry : std::exchange(entries_, std::vector<Entry>(capacity))) {
      if (entry.item != nullptr) {
        place(entry);
      }
    }
  }

  std::vector<Entry> entries_ = std::vector<Entry>(smallest_table);
  std::size_t size_ = 0;
};

}  // namespace ternmq
