// Maps topic filters to values, and finds those that match a topic name.
#pragma once
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/assert.hpp"
#include "base/containers/hash_index.hpp"
#include "base/containers/spsc_ring.hpp"
#include "base/keyed_hash.hpp"
#include "base/pinned.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::broker {

// All edges live in one hash table, so a level with a million children costs what one with two does.
// A filter without a wildcard, as most of a fleet's are, is a single node whose "level" is the whole filter.
// Filters must be valid, and fit in a packet. A Value says through `empty()` whether it may be freed.
template <typename Value>
class TopicTree : Pinned {
  using LevelSize = std::uint16_t;

 public:
  // Its level's length and text follow it in the same allocation, since a fleet has a node or more for each device.
  struct Node {
    Node* parent = nullptr;
    Node* plus = nullptr;
    Node* hash_sign = nullptr;
    // Sum of the named children's addresses: with one child, a pointer to it that saves a table lookup.
    std::uintptr_t named_sum = 0;
    std::uint32_t hash = 0;
    std::uint32_t named_children = 0;
    std::unique_ptr<Value> value;  // Only where a filter ends.

    // The roots have none.
    [[nodiscard]] std::string_view level() const {
      const char* const after = reinterpret_cast<const char*>(this + 1);
      LevelSize size = 0;
      std::memcpy(&size, after, sizeof(size));
      return {after + sizeof(size), size};
    }
  };

  explicit TopicTree(const KeyedHash& hash) : hash_(hash) {}
  ~TopicTree() { edges_.for_each(destroy); }

  [[nodiscard]] std::size_t node_count() const { return edges_.size(); }

  [[nodiscard]] Node* find(std::string_view filter) {
    Node* const node =
        descend(filter, [&](Node& parent, std::string_view level) { return child(parent, level, hash_(level)); });
    return node != nullptr && node->value != nullptr ? node : nullptr;
  }

  Node& find_or_add(std::string_view filter) {
    Node* const node = descend(filter, [&](Node& parent, std::string_view level) {
      const std::uint64_t level_hash = hash_(level);
      Node* const next = child(parent, level, level_hash);
      return next != nullptr ? next : &add_child(parent, level, level_hash);
    });
    if (node->value == nullptr) {
      node->value = std::make_unique<Value>();
    }
    return *node;
  }

  // Frees the node's value if it is empty, then the node and each ancestor that this leaves unused.
  void prune(Node& start) {
    if (start.value->empty()) {
      start.value.reset();
    }
    for (Node* node = &start; node->parent != nullptr && is_unused(*node);) {
      Node& unused = *std::exchange(node, node->parent);
      edges_.erase(unused.hash, unused);
      if (Node** const shortcut = wildcard_edge(*node, unused.level())) {
        *shortcut = nullptr;
      } else {
        --node->named_children;
        node->named_sum -= reinterpret_cast<std::uintptr_t>(&unused);
      }
      destroy(unused);
    }
  }

  // Calls `visit` once with the value of each matching filter. It must not change the tree.
  template <typename Visit>
  void match(std::string_view topic, Visit visit) {
    if (Node* const exact = named_child(exact_root_, topic)) {
      visit(*exact->value);
    }
    mqtt::Levels levels(topic);
    Node* const start = topic.starts_with('$') ? named_child(root_, levels.next()) : &root_;  // v5 [MQTT-4.7.2-1]
    follow(start, levels, visit);
    while (!forks_.empty()) {
      const Fork fork = forks_.back();
      forks_.pop_back();
      follow(fork.node, fork.levels, visit);
    }
  }

  static std::string filter_of(const Node& leaf) {
    std::string filter(leaf.level());
    for (const Node* node = leaf.parent; node->parent != nullptr; node = node->parent) {
      filter.insert(0, 1, '/').insert(0, node->level());
    }
    return filter;
  }

 private:
  // A "+" branch that is still to be followed, with the topic's remaining levels.
  struct Fork {
    Node* node;
    mqtt::Levels levels;
  };

  template <typename Step>
  Node* descend(std::string_view filter, Step step) {
    if (!mqtt::has_wildcard(filter)) {
      return step(exact_root_, filter);
    }
    Node* node = &root_;
    for (mqtt::Levels levels(filter); node != nullptr && !levels.done();) {
      node = step(*node, levels.next());
    }
    return node;
  }

  template <typename Visit>
  void follow(Node* node, mqtt::Levels levels, Visit& visit) {
    while (node != nullptr) {
      if (node->hash_sign != nullptr) {  // "a/#" matches "a" too.
        visit(*node->hash_sign->value);
      }
      if (levels.done()) {
        if (node->value != nullptr) {
          visit(*node->value);
        }
        return;
      }
      Node* const named = named_child(*node, levels.next());
      if (named != nullptr && node->plus != nullptr) {
        forks_.push_back({node->plus, levels});
      }
      node = named != nullptr ? named : node->plus;
    }
  }

  static std::uint32_t edge_hash(const Node& parent, std::uint64_t level_hash) {
    return static_cast<std::uint32_t>(std::rotl(parent.hash * 0x9E3779B97F4A7C15, 32) ^ level_hash);
  }

  static Node** wildcard_edge(Node& parent, std::string_view level) {
    if (level == "+") {
      return &parent.plus;
    }
    return level == "#" ? &parent.hash_sign : nullptr;
  }

  static bool is_unused(const Node& node) {
    return node.value == nullptr && node.named_children == 0 && node.plus == nullptr && node.hash_sign == nullptr;
  }

  Node* child(const Node& parent, std::string_view level, std::uint64_t level_hash) const {
    return edges_.find(edge_hash(parent, level_hash), [&](const Node& node) {
      prefetch_branch(node);
      return node.parent == &parent && mqtt::is_same_level(node.level(), level);
    });
  }

  // A filter's new nodes are allocated one after another, so the memory after a node mostly holds the rest of its
  // branch. In a large tree, each node would otherwise be a separate cache miss.
  static void prefetch_branch(const Node& node) {
    for (std::size_t offset = cache_line_bytes; offset <= 5 * cache_line_bytes; offset += cache_line_bytes) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may be past any object.
      __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(&node) + offset));
    }
  }

  Node* named_child(const Node& parent, std::string_view level) const {
    if (parent.named_children == 1) {
      auto* const only = reinterpret_cast<Node*>(parent.named_sum);  // NOLINT(performance-no-int-to-ptr)
      return mqtt::is_same_level(only->level(), level) ? only : nullptr;
    }
    return parent.named_children == 0 ? nullptr : child(parent, level, hash_(level));
  }

  static Node& create(std::string_view level) {
    const auto size = static_cast<LevelSize>(level.size());
    TERNMQ_ASSERT(size == level.size());
    auto* const place = static_cast<char*>(::operator new(sizeof(Node) + sizeof(size) + size));
    std::memcpy(place + sizeof(Node), &size, sizeof(size));
    level.copy(place + sizeof(Node) + sizeof(size), size);
    return *new (place) Node;
  }

  static void destroy(Node& node) {
    std::destroy_at(&node);
    ::operator delete(&node);
  }

  Node& add_child(Node& parent, std::string_view level, std::uint64_t level_hash) {
    Node& node = create(level);
    node.parent = &parent;
    node.hash = edge_hash(parent, level_hash);
    edges_.insert(node.hash, node);  // The table owns the nodes.
    if (Node** const shortcut = wildcard_edge(parent, level)) {
      *shortcut = &node;
    } else {
      ++parent.named_children;
      parent.named_sum += reinterpret_cast<std::uintptr_t>(&node);
    }
    return node;
  }

  const KeyedHash& hash_;
  Node root_{};
  Node exact_root_{};
  HashIndex<Node> edges_;
  std::vector<Fork> forks_;
};

}  // namespace ternmq::broker
