// The rules for topic names and topic filters.
#pragma once
#include <cstddef>
#include <optional>
#include <string_view>

#include "mqtt/violation.hpp"

namespace ternmq::mqtt {

// Walks a name or filter level by level. "a/" has two levels, the second of them empty.
class Levels {
 public:
  explicit Levels(std::string_view topic) : topic_(topic) {}

  [[nodiscard]] bool done() const { return at_ > topic_.size(); }
  // Where the next level starts.
  [[nodiscard]] std::size_t offset() const { return at_; }

  std::string_view next() {
    const std::size_t start = at_;
    while (at_ < topic_.size() && topic_[at_] != '/') {
      ++at_;
    }
    return {topic_.data() + start, at_++ - start};
  }

 private:
  std::string_view topic_;
  std::size_t at_ = 0;
};

// Levels are short, so a call to memcmp would cost more than comparing them.
inline bool is_same_level(std::string_view one, std::string_view other) {
  if (one.size() != other.size()) {
    return false;
  }
  for (std::size_t at = 0; at < one.size(); ++at) {
    if (one[at] != other[at]) {
      return false;
    }
  }
  return true;
}

struct SharedFilter {
  std::string_view group;
  std::string_view filter;
};

// Each returns null for a good name or filter.
[[nodiscard]] const Violation* check_topic_name(std::string_view name);
[[nodiscard]] const Violation* check_topic_filter(std::string_view filter);

std::size_t count_levels(std::string_view topic);
bool has_wildcard(std::string_view filter);

// Splits "$share/GROUP/FILTER". A part that is missing is empty.
std::optional<SharedFilter> split_shared(std::string_view filter);

// Whether `filter` matches every name that `narrower` does. A topic name is a filter that matches itself.
bool covers(std::string_view filter, std::string_view narrower);

}  // namespace ternmq::mqtt
