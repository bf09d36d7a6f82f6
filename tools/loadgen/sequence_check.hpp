// Sorts the message numbers that one subscriber sees into lost, duplicated and reordered.
#pragma once
#include <cstdint>
#include <iterator>
#include <map>

namespace ternmq::load {

class SequenceCheck {
 public:
  void see(std::uint64_t number) {
    if (number >= next_) {
      add_gap(next_, number);
      next_ = number + 1;
      ++delivered_;
      return;
    }
    const auto after = gaps_.upper_bound(number);
    if (after == gaps_.begin() || std::prev(after)->second <= number) {
      ++duplicated_;
      return;
    }
    const auto [first, end] = *std::prev(after);
    gaps_.erase(first);
    add_gap(first, number);
    add_gap(number + 1, end);
    ++delivered_;
    ++reordered_;
  }

  // One past the highest number seen.
  [[nodiscard]] std::uint64_t next() const { return next_; }
  [[nodiscard]] std::uint64_t delivered() const { return delivered_; }
  [[nodiscard]] std::uint64_t duplicated() const { return duplicated_; }
  [[nodiscard]] std::uint64_t reordered() const { return reordered_; }

 private:
  void add_gap(std::uint64_t first, std::uint64_t end) {
    if (first < end) {
      gaps_.emplace(first, end);
    }
  }

  std::map<std::uint64_t, std::uint64_t> gaps_;
  std::uint64_t next_ = 0;
  std::uint64_t delivered_ = 0;
  std::uint64_t duplicated_ = 0;
  std::uint64_t reordered_ = 0;
};

}  // namespace ternmq::load
