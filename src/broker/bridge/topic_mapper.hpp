// Rewrites messages that cross a bridge: maps their topics, and adds a marker for detecting loops.
#pragma once
#include <optional>
#include <string>

#include "base/buffer.hpp"
#include "base/keyed_hash.hpp"
#include "broker/model/drop_reason.hpp"
#include "platform/crypto.hpp"

namespace ternmq::broker {

// Each result borrows this object's buffers, until the next call of the same function.
class TopicMapper {
 public:
  TopicMapper(Crypto& crypto, const KeyedHash& secret, config::Dialect dialect)
      : crypto_(crypto), secret_(secret), prefers_prefixes_(dialect == config::Dialect::mosquitto) {}

  // These use the first of the bridge's topic entries that matches, or under a mosquitto.conf the first such entry that
  // has a prefix. Empty if none matches.
  [[nodiscard]] std::optional<std::string_view> to_local(const config::Bridge& bridge, std::string_view topic);
  [[nodiscard]] std::optional<std::string_view> to_remote(const config::Bridge& bridge, std::string_view topic);

  // Adds a user property that identifies this broker and the message's local topic.
  [[nodiscard]] Bytes add_loop_marker(Bytes properties, std::string_view topic);
  // Whether the message has already passed this broker under this topic, or has crossed too many bridges.
  [[nodiscard]] bool has_looped(Bytes properties, std::string_view topic);

 private:
  [[nodiscard]] std::string loop_marker_for(std::string_view topic);

  Crypto& crypto_;
  const KeyedHash& secret_;
  bool prefers_prefixes_;
  std::string local_;
  std::string remote_;
  Buffer marked_;
};

}  // namespace ternmq::broker
