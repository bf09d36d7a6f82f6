// What becomes of a message as it crosses a bridge: another topic, and a mark by which a loop shows.
#pragma once
#include <optional>
#include <string>

#include "base/buffer.hpp"
#include "base/keyed_hash.hpp"
#include "broker/model/drop_reason.hpp"
#include "platform/crypto.hpp"

namespace ternmq::broker {

// Each result borrows from here, until the next call of the same function.
class TopicMapper {
 public:
  TopicMapper(Crypto& crypto, const KeyedHash& secret) : crypto_(crypto), secret_(secret) {}

  // By the first of the bridge's topics that fits. Nothing if none does.
  [[nodiscard]] std::optional<std::string_view> to_local(const config::Bridge& bridge, std::string_view topic);
  [[nodiscard]] std::optional<std::string_view> to_remote(const config::Bridge& bridge, std::string_view topic);

  // Adds a user property that stands for this broker and the topic that the message has here.
  [[nodiscard]] Bytes mark(Bytes properties, std::string_view topic);
  // Whether it was here before under this topic, or has crossed more bridges than any sane path has.
  [[nodiscard]] bool has_looped(Bytes properties, std::string_view topic);

 private:
  [[nodiscard]] std::string mark_of(std::string_view topic);

  Crypto& crypto_;
  const KeyedHash& secret_;
  std::string local_;
  std::string remote_;
  Buffer marked_;
};

}  // namespace ternmq::broker
