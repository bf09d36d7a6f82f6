// An application message: borrowed while it is routed, stored once when something must keep it.
#pragma once
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "base/block_pool.hpp"
#include "base/time.hpp"
#include "mqtt/types.hpp"

namespace ternmq::broker {

// From this size on, a message is shared between shards and streamed to clients, and never copied whole.
inline constexpr std::size_t large_message_bytes = 32 * kib;

struct MessageMeta {
  RunTime published_at;
  std::uint64_t version = 0;  // Orders the retained messages of a topic. Its low bits name the publisher's shard.
  std::optional<std::uint32_t> expiry_s;
  mqtt::Qos qos = mqtt::Qos::at_most_once;
  bool retain = false;
  bool is_system_message = false;  // If retained, it counts against no quota and is never stored.

  [[nodiscard]] RunTime expires_at() const { return expiry_s ? published_at + std::chrono::seconds{*expiry_s} : never; }
  [[nodiscard]] bool has_expired(RunTime now) const { return now > expires_at(); }
  [[nodiscard]] std::optional<std::uint32_t> expiry_left_s(RunTime now) const;
};

struct MessageView {
  std::string_view topic;
  Bytes properties;  // Only those that are forwarded to subscribers.
  Bytes payload;
  MessageMeta meta;
  // A `record::Author`, if a client retains it and storage or `check_retain_source` is on. `size` leaves it out.
  Bytes author;

  [[nodiscard]] std::size_t size() const { return topic.size() + properties.size() + payload.size(); }
  [[nodiscard]] bool is_large() const { return size() >= large_message_bytes; }
  void copy_to(std::uint8_t* at) const {
    copy_bytes(copy_bytes(copy_bytes(copy_bytes(at, to_bytes(topic)), properties), payload), author);
  }
};

// A counted reference to an immutable message. Only `for_another_shard` gives one that may change threads.
class MessageRef {
 public:
  MessageRef() = default;
  MessageRef(const MessageView& view, BlockPool* pool);
  // For a large message whose body is filled in later, through `body`. `head` has no properties or payload.
  MessageRef(const MessageView& head, std::size_t properties_size, std::size_t body_size);
  MessageRef(const MessageRef& other) : stored_(other.stored_) {
    if (stored_ != nullptr) {
      count(1);
    }
  }
  MessageRef(MessageRef&& other) noexcept : stored_(std::exchange(other.stored_, nullptr)) {}
  MessageRef& operator=(const MessageRef& other) { return *this = MessageRef(other); }
  MessageRef& operator=(MessageRef&& other) noexcept {
    std::swap(stored_, other.stored_);
    return *this;
  }
  ~MessageRef() {
    if (stored_ != nullptr && count(-1) == 0) {
      destroy();
    }
  }

  explicit operator bool() const { return stored_ != nullptr; }
  [[nodiscard]] const MessageMeta& meta() const { return stored_->meta; }
  [[nodiscard]] std::size_t size() const { return stored_->size; }
  // What it counts against the retained quota. Only the part of the author beyond 512 bytes is included.
  [[nodiscard]] std::size_t retained_size() const {
    constexpr std::size_t usual_author_bytes = 512;
    return size() + std::max<std::size_t>(stored_->author_size, usual_author_bytes) - usual_author_bytes;
  }
  [[nodiscard]] bool is_last() const { return stored_->references.load(std::memory_order_relaxed) == 1; }

  [[nodiscard]] MessageView view() const {
    const Bytes all{reinterpret_cast<const std::uint8_t*>(stored_ + 1), stored_->size};
    return {.topic = to_text(all.first(stored_->topic_size)),
            .properties = all.subspan(stored_->topic_size, stored_->properties_size),
            .payload = all.subspan(stored_->topic_size).subspan(stored_->properties_size),
            .meta = stored_->meta,
            .author = {all.data() + all.size(), stored_->author_size}};
  }

  // The properties and payload, to fill in before the message is shared.
  [[nodiscard]] MutableBytes body() const {
    return MutableBytes(reinterpret_cast<std::uint8_t*>(stored_ + 1), stored_->size).subspan(stored_->topic_size);
  }

  [[nodiscard]] MessageRef for_another_shard() const {
    return size() >= large_message_bytes ? *this : MessageRef(view(), nullptr);
  }

 private:
  // Followed in memory by the topic, the properties, the payload and the author.
  struct Stored {
    std::atomic<std::int32_t> references;
    std::uint32_t size;
    std::uint64_t topic_size : 16;
    std::uint64_t author_size : 18;
    std::uint64_t properties_size : 30;
    BlockPool* pool;
    MessageMeta meta;
  };

  std::int32_t count(std::int32_t change) {
    if (size() >= large_message_bytes) {
      return stored_->references.fetch_add(change, std::memory_order_acq_rel) + change;
    }
    const std::int32_t references = stored_->references.load(std::memory_order_relaxed) + change;
    stored_->references.store(references, std::memory_order_relaxed);
    return references;
  }
  void destroy();

  Stored* stored_ = nullptr;
};

}  // namespace ternmq::broker
