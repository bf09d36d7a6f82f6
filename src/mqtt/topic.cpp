#include "mqtt/topic.hpp"

#include <algorithm>
#include <cstring>

#include "base/text.hpp"

namespace ternmq::mqtt {
namespace {

// True only for characters from ',' to '~', which lie past both wildcards. Most names have no others.
bool is_ordinary(std::string_view name) {
  constexpr std::uint64_t ones = 0x0101'0101'0101'0101;
  if (name.size() < sizeof(ones)) {
    return false;
  }
  std::uint64_t top_bits = 0;
  for (std::size_t at = 0; at < name.size(); at += sizeof(ones)) {
    std::uint64_t word = 0;
    std::memcpy(&word, name.data() + std::min(at, name.size() - sizeof(word)), sizeof(word));
    top_bits |= word | (word + ones) | (word - ones * ',');
  }
  return (top_bits & ones * 0x80) == 0;
}

}  // namespace

const Violation* check_topic_name(std::string_view name) {
  if (is_ordinary(name)) {
    return nullptr;
  }
  if (name.empty()) {
    return &violation::empty_topic;
  }
  if (!is_clean_utf8(name)) {
    return &violation::bad_text;
  }
  return has_wildcard(name) ? &violation::wildcard_in_topic : nullptr;
}

const Violation* check_topic_filter(std::string_view filter) {
  if (!is_clean_utf8(filter)) {
    return &violation::bad_text;
  }
  if (const auto shared = split_shared(filter)) {
    if (shared->group.empty() || has_wildcard(shared->group) || shared->filter.empty()) {
      return &violation::bad_share;
    }
  }
  for (Levels levels(filter); !levels.done();) {
    const std::string_view level = levels.next();
    if (level == "#" ? !levels.done() : level != "+" && has_wildcard(level)) {
      return &violation::bad_filter;
    }
  }
  return filter.empty() || filter.size() > UINT16_MAX ? &violation::bad_filter : nullptr;
}

std::size_t count_levels(std::string_view topic) {
  return 1 + static_cast<std::size_t>(std::ranges::count(topic, '/'));
}

bool has_wildcard(std::string_view filter) { return filter.contains('+') || filter.contains('#'); }

std::optional<SharedFilter> split_shared(std::string_view filter) {
  constexpr std::string_view prefix = "$share/";
  if (!filter.starts_with(prefix)) {
    return std::nullopt;
  }
  filter.remove_prefix(prefix.size());
  const std::size_t slash = filter.find('/');
  return SharedFilter{filter.substr(0, slash), slash == std::string_view::npos ? "" : filter.substr(slash + 1)};
}

bool covers(std::string_view filter, std::string_view narrower) {
  if (narrower.starts_with('$') && !filter.starts_with('$')) {  // v5 [MQTT-4.7.2-1]
    return false;
  }
  Levels wide(filter);
  Levels narrow(narrower);
  while (!wide.done()) {
    const std::string_view level = wide.next();
    if (level == "#") {
      return true;
    }
    if (narrow.done()) {
      return false;
    }
    const std::string_view other = narrow.next();
    if (level == "+" ? other == "#" : !is_same_level(level, other)) {
      return false;
    }
  }
  return narrow.done();
}

}  // namespace ternmq::mqtt
