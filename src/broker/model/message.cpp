#include "broker/model/message.hpp"

#include <algorithm>

namespace ternmq::broker {

std::optional<std::uint32_t> MessageMeta::expiry_left_s(RunTime now) const {
  if (!expiry_s) {
    return std::nullopt;
  }
  const auto waited_s = std::chrono::floor<std::chrono::seconds>(now - published_at).count();
  return *expiry_s - static_cast<std::uint32_t>(std::clamp<std::int64_t>(waited_s, 0, *expiry_s));
}

MessageRef::MessageRef(const MessageView& view, BlockPool* pool) {
  pool = view.is_large() ? nullptr : pool;
  stored_ = new (BlockPool::take(pool, sizeof(Stored) + view.size() + view.author.size())) Stored{
      .references = 1,
      .size = static_cast<std::uint32_t>(view.size()),
      .topic_size = static_cast<std::uint16_t>(view.topic.size()),
      .author_size = view.author.size() & 0x3FFFF,
      .properties_size = view.properties.size() & 0x3FFF'FFFF,
      .pool = pool,
      .meta = view.meta,
  };
  view.copy_to(reinterpret_cast<std::uint8_t*>(stored_ + 1));
}

MessageRef::MessageRef(const MessageView& head, std::size_t properties_size, std::size_t body_size) {
  const std::size_t size = head.topic.size() + body_size;
  stored_ = new (BlockPool::take(nullptr, sizeof(Stored) + size)) Stored{
      .references = 1,
      .size = static_cast<std::uint32_t>(size),
      .topic_size = static_cast<std::uint16_t>(head.topic.size()),
      .properties_size = properties_size & 0x3FFF'FFFF,
      .meta = head.meta,
  };
  copy_bytes(reinterpret_cast<std::uint8_t*>(stored_ + 1), to_bytes(head.topic));
}

void MessageRef::destroy() {
  BlockPool::give_back(stored_->pool, stored_, sizeof(Stored) + stored_->size + stored_->author_size);
}

}  // namespace ternmq::broker
