// Finds the few rules of a long list that may cover a topic: a radix tree of their patterns.
#pragma once
#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ternmq::config {

// In a pattern, these stand for the client's identity and client id. No topic filter can contain them.
inline constexpr char identity_mark = '\x01';
inline constexpr char client_id_mark = '\x02';

// The cost of a search depends on the topic's length and on how many ways wildcards match it, not on the number of
// rules.
class RuleIndex {
 public:
  static constexpr std::uint32_t none = UINT32_MAX;

  struct Entry {
    std::uint32_t rule;    // Its place in the list.
    std::uint8_t kinds;    // Bits from `Rules::kind_of`: allow or deny, publish or subscribe.
    std::uint8_t variant;  // Of the entries with the same pattern, kinds and variant, only the first is kept.
  };

  struct Question {
    std::uint8_t kind;
    std::string_view topic;  // Or a filter.
    std::string_view identity;
    std::string_view client_id;
  };

  // Scratch space, so that a search allocates nothing: the nodes to visit, each with the topic offset after its label.
  using Steps = std::vector<std::pair<std::uint32_t, std::size_t>>;

  // The pattern is a topic filter that may contain the marks above. Add the rules in list order.
  void add(std::string pattern, Entry entry) {
    if (!pattern.ends_with('#')) {  // Topics get the slash too, so that "a/#" matches "a".
      pattern += '/';
    }
    std::uint32_t node = 0;
    for (std::string_view rest = pattern; !rest.empty(); rest.remove_prefix(nodes_[node].label_size)) {
      node = child_for(node, rest, entry.rule);
      nodes_[node].kinds |= entry.kinds;
    }
    for (std::uint32_t at = nodes_[node].entries; at != none; at = entries_[at].next) {
      if (entries_[at].entry.kinds == entry.kinds && entries_[at].entry.variant == entry.variant) {
        return;
      }
    }
    entries_.push_back({entry, std::exchange(nodes_[node].entries, static_cast<std::uint32_t>(entries_.size()))});
  }

  // The first rule whose pattern matches and that `decides` accepts, or `none`.
  template <typename Decides>
  [[nodiscard]] std::uint32_t find(const Question& question, Steps& steps, Decides decides) const {
    std::uint32_t found = none;
    for (steps.assign(1, {0, 0}); !steps.empty();) {
      const auto [index, offset] = steps.back();
      const Node& node = nodes_[index];
      steps.pop_back();
      if (node.first_rule >= found) {
        continue;
      }
      for (std::uint32_t at = node.entries; at != none && offset > question.topic.size(); at = entries_[at].next) {
        const Entry& entry = entries_[at].entry;
        if ((entry.kinds & question.kind) != 0 && entry.rule < found && decides(entry.rule)) {
          found = entry.rule;
        }
      }
      for (std::uint32_t child = node.child; child != none; child = nodes_[child].sibling) {
        if ((nodes_[child].kinds & question.kind) == 0) {
          continue;
        }
        if (const auto behind = match(label_of(nodes_[child]), question, offset)) {
          steps.emplace_back(child, *behind);
        }
      }
    }
    return found;
  }

 private:
  struct Node {
    std::uint32_t label_at = 0;
    std::uint32_t label_size = 0;
    std::uint32_t first_rule = 0;  // The lowest in this subtree. `kinds` covers the subtree too.
    std::uint32_t child = none;
    std::uint32_t sibling = none;  // No two siblings' labels start with the same byte.
    std::uint32_t entries = none;
    std::uint8_t kinds = 0;
  };

  struct Link {
    Entry entry;
    std::uint32_t next;
  };

  [[nodiscard]] std::string_view label_of(const Node& node) const {
    return {labels_.data() + node.label_at, node.label_size};
  }

  // The child whose label `text` starts with. It is made, or split off, if there is none.
  std::uint32_t child_for(std::uint32_t parent, std::string_view text, std::uint32_t rule) {
    const auto fresh = static_cast<std::uint32_t>(nodes_.size());
    for (std::uint32_t child = nodes_[parent].child; child != none; child = nodes_[child].sibling) {
      const std::string_view label = label_of(nodes_[child]);
      const auto shared = static_cast<std::uint32_t>(std::ranges::mismatch(label, text).in1 - label.begin());
      if (shared == 0) {
        continue;
      }
      if (shared < label.size()) {
        Node tail = nodes_[child];
        tail.label_at += shared;
        tail.label_size -= shared;
        tail.sibling = none;
        nodes_.push_back(tail);
        nodes_[child].label_size = shared;
        nodes_[child].child = fresh;
        nodes_[child].entries = none;
      }
      return child;
    }
    nodes_.push_back({.label_at = static_cast<std::uint32_t>(labels_.size()),
                      .label_size = static_cast<std::uint32_t>(text.size()),
                      .first_rule = rule,
                      .sibling = std::exchange(nodes_[parent].child, fresh)});
    labels_ += text;
    return fresh;
  }

  // The offset in the topic after the label, if the label matches at `offset`.
  static std::optional<std::size_t> match(std::string_view label, const Question& question, std::size_t offset) {
    const std::string_view topic = question.topic;
    for (const char letter : label) {
      if (letter == '#') {
        return topic.size() + 1;
      }
      if (offset > topic.size()) {
        return std::nullopt;
      }
      if (letter == '+') {
        offset = std::min(topic.find('/', offset), topic.size());
      } else if (letter == identity_mark || letter == client_id_mark) {
        const std::string_view name = letter == identity_mark ? question.identity : question.client_id;
        if (!topic.substr(offset).starts_with(name)) {
          return std::nullopt;
        }
        offset += name.size();
      } else if (letter == (offset < topic.size() ? topic[offset] : '/')) {
        ++offset;
      } else {
        return std::nullopt;
      }
    }
    return offset;
  }

  std::vector<Node> nodes_{Node{}};
  std::vector<Link> entries_;
  std::string labels_;
};

}  // namespace ternmq::config
