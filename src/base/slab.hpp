// Stores objects at fixed addresses, under names that stay safe after their slot is reused.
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

// T is constructed from its Id, followed by the caller's arguments.
template <typename T>
class Slab {
 public:
  template <typename... Args>
  T& create(Args&&... args) {
    if (free_.empty()) {
      add_chunk();
    }
    const std::uint32_t slot = free_.back();
    free_.pop_back();
    Cell& fresh = cell(slot);
    fresh.generation = fresh.generation == UINT32_MAX ? 1 : fresh.generation + 1;
    fresh.is_used = true;
    return *std::construct_at(&fresh.value, Id<T>{slot, fresh.generation}, std::forward<Args>(args)...);
  }

  void destroy(Id<T> id) {
    TERNMQ_ASSERT(find(id) != nullptr);
    cell(id.slot).clear();
    free_.push_back(id.slot);
  }

  [[nodiscard]] T* find(Id<T> id) {
    T* const value = at(id.slot);
    return value != nullptr && cell(id.slot).generation == id.generation ? value : nullptr;
  }

  // Whatever lives in the slot now.
  [[nodiscard]] T* at(std::uint32_t slot) {
    if (slot >= capacity()) {
      return nullptr;
    }
    return cell(slot).is_used ? &cell(slot).value : nullptr;
  }

  template <typename Visit>
  void for_each(Visit visit) {
    for (std::uint32_t slot = 0; slot < capacity(); ++slot) {
      if (T* const value = at(slot)) {
        visit(*value);
      }
    }
  }

  [[nodiscard]] std::size_t size() const { return capacity() - free_.size(); }
  // All slots are below this.
  [[nodiscard]] std::uint32_t capacity() const { return static_cast<std::uint32_t>(chunks_.size()) * chunk_cells; }

 private:
  static constexpr std::uint32_t chunk_cells = 512;  // A chunk is then whole pages, whatever T is.

  // An optional would cost each cell eight bytes more.
  struct Cell : Pinned {
    Cell() {}
    ~Cell() { clear(); }

    void clear() {
      if (std::exchange(is_used, false)) {
        std::destroy_at(&value);
      }
    }

    union {
      T value;
    };
    std::uint32_t generation = 0;
    bool is_used = false;
  };

  Cell& cell(std::uint32_t slot) { return (*chunks_[slot / chunk_cells])[slot % chunk_cells]; }

  void add_chunk() {
    chunks_.push_back(std::make_unique<std::array<Cell, chunk_cells>>());
    for (std::uint32_t i = 1; i <= chunk_cells; ++i) {
      free_.push_back(capacity() - i);
    }
  }

  std::vector<std::unique_ptr<std::array<Cell, chunk_cells>>> chunks_;
  std::vector<std::uint32_t> free_;
};

}  // namespace ternmq
