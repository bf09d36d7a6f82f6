// Keeps entries sorted by topic. With a million of them, a `std::map` would miss the cache at every level.
#pragma once
#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/pinned.hpp"
#include "base/prefetch.hpp"

namespace ternmq::broker {

// Sorts level by level, so that each subtree is one range that a scan can skip.
struct TopicOrder {
  using is_transparent = void;

  static std::uint8_t rank_of(char c) { return c == '/' ? 0 : static_cast<std::uint8_t>(c); }
  bool operator()(std::string_view a, std::string_view b) const {
    const auto [in_a, in_b] = std::ranges::mismatch(a, b);
    return in_b != b.end() && (in_a == a.end() || rank_of(*in_a) < rank_of(*in_b));
  }
};

// The entries are in sorted leaves, where a search compares numbers and seldom reads a topic. An Entry has a string
// `topic`, and stays at its address.
template <typename Entry>
class TopicIndex : Pinned {
  struct Slot {
    std::uint64_t key;  // The eight characters after the leaf's prefix.
    std::unique_ptr<Entry> entry;
  };
  struct Leaf {
    std::string prefix;  // All its topics start with this.
    std::vector<Slot> slots;
  };
  // Keyed by the lowest topic that each leaf may hold. Only the first leaf, whose key is "", can be empty.
  using Leaves = std::map<std::string, Leaf, TopicOrder>;

 public:
  // Valid until an entry is added or erased.
  class Cursor {
   public:
    Cursor(const Leaves& leaves, Leaves::const_iterator leaf, std::size_t index)
        : end_(leaves.end()), leaf_(leaf), index_(index) {
      leave_finished_leaf();
    }

    // Null at the end.
    [[nodiscard]] Entry* entry() const { return leaf_ != end_ ? leaf_->second.slots[index_].entry.get() : nullptr; }

    void advance() {
      constexpr std::size_t step = 8;
      const std::vector<Slot>& slots = leaf_->second.slots;
      if (index_ == 0) {
        for (const Slot& slot : slots) {
          prefetch(&slot.entry->topic);
        }
      }
      if (++index_ + step < slots.size()) {
        prefetch(slots[index_ + step].entry->topic.data());
      }
      leave_finished_leaf();
    }

   private:
    void leave_finished_leaf() {
      if (index_ == leaf_->second.slots.size()) {
        ++leaf_;
        index_ = 0;
      }
    }

    Leaves::const_iterator end_;
    Leaves::const_iterator leaf_;
    std::size_t index_;
  };

  [[nodiscard]] Cursor lower_bound(std::string_view topic) const {
    const auto leaf = std::prev(leaves_.upper_bound(topic));
    return {leaves_, leaf, index_in(leaf->second, topic)};
  }

  [[nodiscard]] Entry* find(std::string_view topic) const {
    Entry* const entry = lower_bound(topic).entry();
    return entry != nullptr && entry->topic == topic ? entry : nullptr;
  }

  // Also says whether it is new.
  std::pair<Entry&, bool> find_or_add(std::string_view topic) {
    Leaf& leaf = std::prev(leaves_.upper_bound(topic))->second;
    const auto place = leaf.slots.begin() + static_cast<std::ptrdiff_t>(index_in(leaf, topic));
    const std::uint64_t key = key_of(topic, leaf);
    if (place != leaf.slots.end() && place->key == key && place->entry->topic == topic) {
      return {*place->entry, false};
    }
    Entry& entry = *leaf.slots.insert(place, {key, std::make_unique<Entry>()})->entry;
    entry.topic = std::string(topic);
    if (!topic.starts_with(leaf.prefix)) {
      fit_prefix(leaf);
    }
    if (leaf.slots.size() == leaf_slots_max) {
      split(leaf);
    }
    return {entry, true};
  }

  void erase(const Entry& entry) {
    const auto leaf = std::prev(leaves_.upper_bound(entry.topic));
    std::vector<Slot>& slots = leaf->second.slots;
    slots.erase(slots.begin() + static_cast<std::ptrdiff_t>(index_in(leaf->second, entry.topic)));
    if (slots.empty() && leaf != leaves_.begin()) {
      leaves_.erase(leaf);
    } else if (slots.size() < slots.capacity() / 4) {
      slots = std::vector<Slot>(std::make_move_iterator(slots.begin()), std::make_move_iterator(slots.end()));
    }
  }

 private:
  static constexpr std::size_t leaf_slots_max = 128;

  static std::uint64_t key_of(std::string_view topic, const Leaf& leaf) {
    std::uint64_t key = 0;
    for (std::size_t at = leaf.prefix.size(); at < leaf.prefix.size() + sizeof(key); ++at) {
      key = key << 8 | (at < topic.size() ? TopicOrder::rank_of(topic[at]) : 0U);
    }
    return key;
  }

  static std::size_t index_in(const Leaf& leaf, std::string_view topic) {
    if (!topic.starts_with(leaf.prefix)) {
      return TopicOrder{}(topic, leaf.prefix) ? 0 : leaf.slots.size();
    }
    const std::uint64_t key = key_of(topic, leaf);
    const auto is_before = [&](const Slot& it) {
      return it.key != key ? it.key < key : TopicOrder{}(it.entry->topic, topic);
    };
    return static_cast<std::size_t>(std::ranges::partition_point(leaf.slots, is_before) - leaf.slots.begin());
  }

  static void fit_prefix(Leaf& leaf) {
    const std::string& first = leaf.slots.front().entry->topic;
    const std::string_view prefix(first.begin(), std::ranges::mismatch(first, leaf.slots.back().entry->topic).in1);
    if (prefix != leaf.prefix) {
      leaf.prefix = prefix;
      for (Slot& slot : leaf.slots) {
        slot.key = key_of(slot.entry->topic, leaf);
      }
    }
  }

  void split(Leaf& leaf) {
    const auto middle = leaf.slots.begin() + leaf_slots_max / 2;
    Leaf& upper = leaves_[middle->entry->topic];
    upper.prefix = leaf.prefix;
    upper.slots.assign(std::make_move_iterator(middle), std::make_move_iterator(leaf.slots.end()));
    leaf.slots.erase(middle, leaf.slots.end());
    fit_prefix(leaf);
    fit_prefix(upper);
  }

  Leaves leaves_ = [] {
    Leaves first;
    first.try_emplace(std::string());
    return first;
  }();
};

}  // namespace ternmq::broker
