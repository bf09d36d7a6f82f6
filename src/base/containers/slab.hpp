// Stores objects at fixed addresses, with ids that stay safe to use after their slot is reused.
#pragma once
#include <array>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "base/assert.hpp"
#include "base/pinned.hpp"

namespace ternmq {

template <typename T>
struct Id {
  std::uint32_t slot = 0;
  std::uint32_t generation = 0;  // Starts at 1, so a default Id names nothing.

  bool operator==(const Id&) const = default;
  explicit operator bool() const { return generation != 0; }
};

// T is constructed from its Id, followed by the caller's arguments, and keeps it as `id`. A slot costs one bit more.
template <typename T>
class Slab : Pinned {
 public:
  ~Slab() {
    for_each([&](T& value) { destroy(value.id); });
  }

  template <typename... Args>
  T& create(Args&&... args) {
    const Id<T> id = take_slot();
    is_used_[id.slot] = true;
    ++size_;
    return *std::construct_at(&cell(id.slot).value, id, std::forward<Args>(args)...);
  }

  void destroy(Id<T> id) {
    TERNMQ_ASSERT(find(id) != nullptr);
    is_used_[id.slot] = false;
    std::destroy_at(&cell(id.slot).value);
    std::construct_at(&cell(id.slot).vacancy, Vacancy{id.generation, std::exchange(first_vacant_, id.slot)});
    --size_;
  }

  [[nodiscard]] T* find(Id<T> id) {
    T* const value = at(id.slot);
    return value != nullptr && value->id.generation == id.generation ? value : nullptr;
  }

  // Whatever lives in the slot now.
  [[nodiscard]] T* at(std::uint32_t slot) { return slot < capacity_ && is_used_[slot] ? &cell(slot).value : nullptr; }

  template <typename Visit>
  void for_each(Visit visit) {
    for (std::uint32_t slot = 0; slot < capacity_; ++slot) {
      if (T* const value = at(slot)) {
        visit(*value);
      }
    }
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  // All slots are below this.
  [[nodiscard]] std::uint32_t capacity() const { return capacity_; }

 private:
  static constexpr std::uint32_t chunk_cells = 512;  // A chunk is then whole pages, whatever T is.
  static constexpr std::uint32_t no_slot = UINT32_MAX;

  struct Vacancy {
    std::uint32_t last_generation;
    std::uint32_t next_vacant;
  };

  union Cell {
    Cell() {}
    ~Cell() {}

    T value;
    Vacancy vacancy;
  };
  using Chunk = std::array<Cell, chunk_cells>;

  Cell& cell(std::uint32_t slot) { return (*chunks_[slot / chunk_cells])[slot % chunk_cells]; }

  Id<T> take_slot() {
    if (first_vacant_ != no_slot) {
      const auto [generation, next] = cell(first_vacant_).vacancy;
      return {std::exchange(first_vacant_, next), generation == UINT32_MAX ? 1 : generation + 1};
    }
    if (capacity_ % chunk_cells == 0) {
      chunks_.push_back(std::make_unique_for_overwrite<Chunk>());
      is_used_.resize(std::size_t{capacity_} + chunk_cells);
    }
    return {capacity_++, 1};
  }

  std::vector<std::unique_ptr<Chunk>> chunks_;
  std::vector<bool> is_used_;
  std::uint32_t capacity_ = 0;
  std::uint32_t size_ = 0;
  std::uint32_t first_vacant_ = no_slot;
};

}  // namespace ternmq
