// One shard's end of the rings: it gathers shard messages into batches, and unpacks those that arrive.
#pragma once
#include <cstring>
#include <memory>
#include <vector>

#include "broker/ipc/shard_messages.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shared_state.hpp"

namespace ternmq::broker {

inline constexpr std::size_t batch_bytes = 64 * kib;

struct Batch {
  // Precedes the topic, properties, payload and author of a small message.
  struct Header {
    Forwarded forwarded;
    MessageMeta meta;
    std::uint16_t items_before;  // Keeps the publications in order with the other shard messages.
    std::uint16_t topic_size;
    std::uint16_t properties_size;
    std::uint16_t payload_size;
    std::uint32_t author_size;
  };

  Buffer messages;  // Taken from the sender's pool and returned to the receiver's. In the ring it has no pool.
  std::vector<ShardMessage> items;
  std::size_t weight = 0;
};

// A shard sends to itself through a ring as well, so that callers need no special case for the local shard.
class ShardChannel : Pinned {
 public:
  ShardChannel(SharedState& shared, Machine& machine, JournalWriter& journal, BlockPool& pool, ShardIndex self);

  void send(ShardIndex to, ShardMessage item, Lane lane = Lane::data);
  void send_small_message(ShardIndex to, const Forwarded& forwarded, const MessageView& message);

  // Pushes all the batches that fit into the rings. Flushing only at the end of a turn avoids a wakeup for each
  // message.
  void flush();

  // Whether a full ring has left whole batches waiting.
  [[nodiscard]] bool is_congested() const { return waiting_batches_ != 0; }
  [[nodiscard]] bool is_flushed() const { return unsent_to_.empty(); }
  [[nodiscard]] bool has_input_from(ShardIndex shard);
  [[nodiscard]] bool has_work();

  // False if there is work after all. Otherwise others will wake this shard, until `end_sleep`.
  [[nodiscard]] bool begin_sleep();
  void end_sleep() { shared_.wake_flag(self_).is_asleep.store(false, std::memory_order_relaxed); }

  // Calls `on_shard_message(from, ShardMessage&)` and `on_message(Forwarded, MessageView)`, for a bounded number of
  // batches.
  template <typename OnShardMessage, typename OnMessage>
  void receive(OnShardMessage on_shard_message, OnMessage on_message) {
    constexpr int batches_per_visit = 4;
    take_senders().for_each([&](ShardIndex from) {
      for (const Lane lane : {Lane::control, Lane::data}) {
        for (int i = 0; i < batches_per_visit; ++i) {
          const std::unique_ptr<Batch> batch = take_batch(from, lane);
          if (batch == nullptr) {
            break;
          }
          open(*batch, [&](ShardMessage& item) { on_shard_message(from, item); }, on_message);
        }
      }
      if (has_input_from(from)) {
        note_sender(from, self_);
      }
    });
  }

 private:
  struct Outbox {
    RingQueue<std::unique_ptr<Batch>> waiting;
    std::unique_ptr<Batch> open;
    std::size_t last_bytes = 0;  // A guess for the next batch's size.
  };

  template <typename OnShardMessage, typename OnMessage>
  static void open(Batch& batch, OnShardMessage on_shard_message, OnMessage on_message) {
    std::size_t items_read = 0;
    const auto read_items = [&](std::size_t count) {
      for (; items_read < count; ++items_read) {
        on_shard_message(batch.items[items_read]);
      }
    };
    const Bytes all = batch.messages.bytes();
    std::size_t fetched = 0;
    for (Bytes rest = all; !rest.empty();) {
      // Prefetch: the batch is in another CPU's cache, and each header's position depends on the previous one.
      for (const std::size_t end = std::min(all.size(), all.size() - rest.size() + 2 * kib); fetched < end;
           fetched += cache_line_bytes) {
        __builtin_prefetch(&all[fetched]);
      }
      Batch::Header header{};
      std::memcpy(&header, rest.data(), sizeof(header));
      const MessageView message{
          .topic = to_text(rest.subspan(sizeof(header), header.topic_size)),
          .properties = rest.subspan(sizeof(header) + header.topic_size, header.properties_size),
          .payload = rest.subspan(sizeof(header) + header.topic_size + header.properties_size, header.payload_size),
          .meta = header.meta,
          .author = rest.subspan(sizeof(header) + header.topic_size + header.properties_size + header.payload_size,
                                 header.author_size)};
      rest = rest.subspan(sizeof(header) + message.size() + header.author_size);
      read_items(header.items_before);
      on_message(header.forwarded, message);
    }
    read_items(batch.items.size());
  }

  Outbox& outbox(ShardIndex to, Lane lane) { return outboxes_[to * lane_count + static_cast<std::size_t>(lane)]; }
  Batch& open_batch(ShardIndex to, Lane lane);
  void add_weight(ShardIndex to, Lane lane, std::size_t weight);
  // True if nothing is left.
  bool hand_over(ShardIndex to, Lane lane);
  void note_sender(ShardIndex from, ShardIndex to);
  [[nodiscard]] ShardSet take_senders();
  std::unique_ptr<Batch> take_batch(ShardIndex from, Lane lane);
  void wake_if_asleep(ShardIndex shard);

  SharedState& shared_;
  Machine& machine_;
  JournalWriter& journal_;
  BlockPool& pool_;
  ShardIndex self_;
  std::vector<Outbox> outboxes_;
  ShardSet unsent_to_;
  std::size_t waiting_batches_ = 0;
};

}  // namespace ternmq::broker
