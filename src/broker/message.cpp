#include "broker/message.hpp"

#include <algorithm>

namespace ternmq::broker {

std::optional<std::uint32_t> MessageFacts::expiry_left_s(RunTime now) const {
  if (!expiry_s) {
    return std::nullopt;
  }
  const auto waited_s = std::chrono::floor<std::chrono::seconds>(now - published_at).count();
  return *expiry_s - static_cast<std::uint32_t>(std::clamp<std::int64_t>(waited_s, 0, *expiry_s));
}

MessageRef::MessageRef(const MessageView& view, BlockPool* pool) {
  pool = view.is_large() ? nullptr : pool;
  stored_ = new (BlockPool::take(pool, sizeof(Stored) + view.size())) Stored{
      .references = 1,
      .size = static_cast<std::uint32_t>(view.size()),
      .topic_size = static_cast<std::uint32_t>(view.topic.size()),
      .properties_size = static_cast<std::uint32_t>(view.properties.size()),
      .pool = pool,
      .facts = view.facts,
  };
  auto* const content = reinterpret_cast<std::uint8_t*>(stored_ + 1);
  copy_bytes(copy_bytes(copy_bytes(content, to_bytes(view.topic)), view.properties), view.payload);
}

void MessageRef::destroy() { BlockPool::give_back(stored_->pool, stored_, sizeof(Stored) + stored_->size); }

}  // namespace ternmq::broker
