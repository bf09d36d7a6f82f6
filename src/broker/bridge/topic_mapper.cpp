#include "broker/bridge/topic_mapper.hpp"

#include "base/text.hpp"
#include "mqtt/properties.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::broker {
namespace {

using namespace std::string_view_literals;
using config::BridgeTopic;
using config::Direction;

// A user property's identifier, its name and the length of its value.
constexpr std::string_view loop_marker_prefix =
    "\x26\x00\x0A"
    "ternmq-via\x00\x10"sv;
constexpr std::size_t loop_marker_bytes = 8;
constexpr std::size_t crossings_max = 16;

std::optional<std::string_view> remap(const config::Bridge& bridge, Direction direction, std::string_view topic,
                                      bool prefers_prefixes, std::string& out) {
  bool matches_without_prefix = false;
  for (const BridgeTopic& entry : bridge.topics) {
    std::string_view from = direction == Direction::out ? entry.local_prefix : entry.remote_prefix;
    const std::string& to = direction == Direction::out ? entry.remote_prefix : entry.local_prefix;
    std::string_view filter = out.assign(from).append(entry.filter);
    if (const auto shared = mqtt::split_shared(filter)) {  // Its messages come without "$share/NAME/".
      from.remove_prefix(std::min(from.size(), filter.size() - shared->filter.size()));
      filter = shared->filter;
    }
    if ((entry.direction != direction && entry.direction != Direction::both) || !mqtt::covers(filter, topic)) {
      continue;
    }
    if (prefers_prefixes && entry.local_prefix.empty() && entry.remote_prefix.empty()) {
      matches_without_prefix = true;
      continue;
    }
    // "a/#" matches "a" too, which is shorter than the prefix "a/".
    if (topic.starts_with(from)) {
      out.assign(to).append(topic.substr(from.size()));
    } else {
      out.assign(to, 0, to.size() - (to.ends_with('/') ? 1 : 0));
    }
    if (!out.empty() && out.size() <= UINT16_MAX) {
      return out;
    }
  }
  return matches_without_prefix ? std::optional<std::string_view>(out.assign(topic)) : std::nullopt;
}

}  // namespace

std::optional<std::string_view> TopicMapper::to_local(const config::Bridge& bridge, std::string_view topic) {
  return remap(bridge, Direction::in, topic, prefers_prefixes_, local_);
}

std::optional<std::string_view> TopicMapper::to_remote(const config::Bridge& bridge, std::string_view topic) {
  return remap(bridge, Direction::out, topic, prefers_prefixes_, remote_);
}

// Uses SHA-256 with the secret key, because values of the keyed hash itself must not leave the broker.
std::string TopicMapper::loop_marker_for(std::string_view topic) {
  const auto digest = crypto_.sha256(to_bytes(std::string(to_text(secret_.key)).append(topic)));
  TERNMQ_ASSERT(digest.has_value());
  return std::string(loop_marker_prefix) + to_hex(Bytes(*digest).first(loop_marker_bytes));
}

Bytes TopicMapper::add_loop_marker(Bytes properties, std::string_view topic) {
  marked_.clear();
  marked_.append(properties);
  marked_.append(to_bytes(loop_marker_for(topic)));
  return marked_.bytes();
}

bool TopicMapper::has_looped(Bytes properties, std::string_view topic) {
  std::string own;
  std::size_t crossings = 0;
  bool was_here = false;
  mqtt::for_each_property(properties, [&](mqtt::Property /*property*/, Bytes whole) {
    if (to_text(whole).starts_with(loop_marker_prefix)) {
      own = crossings++ == 0 ? loop_marker_for(topic) : own;
      was_here = was_here || to_text(whole) == own;
    }
  });
  return was_here || crossings >= crossings_max;
}

}  // namespace ternmq::broker
