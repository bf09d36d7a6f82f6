// A list of fixed capacity. Items that do not fit are dropped.
#pragma once
#include <array>
#include <cstddef>

namespace ternmq::kernel {

template <typename Item, std::size_t Capacity>
class ShortList {
 public:
  void add(const Item& item) {
    if (size_ < Capacity) {
      items_[size_++] = item;
    }
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] auto begin() { return items_.begin(); }
  [[nodiscard]] auto end() { return items_.begin() + size_; }
  [[nodiscard]] auto begin() const { return items_.begin(); }
  [[nodiscard]] auto end() const { return items_.begin() + size_; }

 private:
  std::array<Item, Capacity> items_{};
  std::size_t size_ = 0;
};

}  // namespace ternmq::kernel
