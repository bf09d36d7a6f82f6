// A list of access rules. A long one is indexed as it is read, so that no shard ever scans or indexes it.
#pragma once
#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "config/model/rule_index.hpp"

namespace ternmq::config {

enum class Effect : std::uint8_t { allow, deny };

struct Rule {
  Effect effect = Effect::allow;
  bool publish = false;
  bool subscribe = false;
  std::string pattern;

  bool operator==(const Rule&) const = default;
};

// Only `push_back` and `make_set` update the index, so nothing else may change a list that will be searched.
class Rules : public std::vector<Rule> {
 public:
  // Up to this many, a scan is as quick as a search.
  static constexpr std::size_t scanned_max = 32;

  Rules() = default;
  Rules(std::initializer_list<Rule> rules) : vector(rules) { index_from(0); }
  explicit Rules(std::vector<Rule> rules) : vector(std::move(rules)) { index_from(0); }
  Rules(const Rules& other) : vector(other) { index_from(0); }
  Rules(Rules&&) = default;
  Rules& operator=(const Rules& other) { return *this = Rules(other); }
  Rules& operator=(Rules&&) = default;
  ~Rules() = default;

  void push_back(Rule rule) {
    vector::push_back(std::move(rule));
    index_from(index_ != nullptr ? size() - 1 : 0);
  }

  // Sorts the rules, and drops repeats.
  template <typename Key>
  friend void make_set(Rules& rules, Key key) {
    std::vector<Rule> all(rules.begin(), rules.end());
    std::ranges::sort(all, {}, key);
    all.erase(std::unique(all.begin(), all.end()), all.end());
    rules = Rules(std::move(all));
  }

  // Null for a short list.
  [[nodiscard]] const RuleIndex* index() const { return index_.get(); }

  static constexpr std::uint8_t kind_of(Effect effect, bool is_publish) {
    return static_cast<std::uint8_t>((is_publish ? 1 : 2) << (effect == Effect::deny ? 2 : 0));
  }

 private:
  void index_from(std::size_t first) {
    if (size() <= scanned_max) {
      return;
    }
    if (index_ == nullptr) {
      index_ = std::make_unique<RuleIndex>();
    }
    for (std::size_t at = first; at < size(); ++at) {
      add_to_index((*this)[at], static_cast<std::uint32_t>(at));
    }
  }

  void add_to_index(const Rule& rule, std::uint32_t place) {
    const auto kinds = static_cast<std::uint8_t>((rule.publish ? kind_of(rule.effect, true) : 0) |
                                                 (rule.subscribe ? kind_of(rule.effect, false) : 0));
    const std::string_view pattern = rule.pattern;
    index_->add(rule.pattern, {place, kinds, 0});
    // If the client's name cannot be substituted for a mark, a deny covers the mark's whole level and all below it.
    // Whether that happens depends only on which marks the level has, on their order, and on whether one comes first.
    for (std::size_t start = 0; rule.effect == Effect::deny && start < pattern.size();) {
      const std::string_view level = pattern.substr(start, pattern.find('/', start) - start);
      const std::size_t identity_at = level.find(identity_mark);
      const std::size_t client_id_at = level.find(client_id_mark);
      const int marks = (identity_at < level.size() ? 1 : 0) | (client_id_at < level.size() ? 2 : 0);
      if (marks != 0) {
        const int order = (identity_at < client_id_at ? 4 : 0) | (std::min(identity_at, client_id_at) == 0 ? 8 : 0);
        index_->add(rule.pattern.substr(0, start) + '#', {place, kinds, static_cast<std::uint8_t>(marks | order)});
      }
      start += level.size() + 1;
    }
  }

  std::unique_ptr<RuleIndex> index_;
};

}  // namespace ternmq::config
