// The retained messages whose topics this shard owns.
#pragma once
#include <string>
#include <string_view>

#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"
#include "broker/routing/topic_index.hpp"

namespace ternmq::broker {

class DropReporter;
class JournalWriter;
class ShardChannel;
struct ShardContext;

class RetainedStore : Pinned {
 public:
  RetainedStore(ShardContext& context, JournalWriter& journal, DropReporter& drops, ShardChannel& channel)
      : context_(context), journal_(journal), drops_(drops), channel_(channel) {}

  struct Entry : Timer {
    std::string topic;
    // Null for a tombstone, which is kept briefly so that an older message that arrives late is ignored.
    MessageRef message;
    std::uint64_t version = 0;
    bool is_on_disk = false;
  };

  // An empty payload deletes.
  void store(const MessageRef& message, record::MessageId stored_as, bool must_be_kept, record::BodyId staged = 0);
  // Any shard can answer this. If it is false, the message may still fit by replacing another, which only the topic's
  // owner can tell, with `has_room_for`.
  [[nodiscard]] bool has_room_for_new(std::size_t bytes) const;
  [[nodiscard]] bool has_room_for(std::string_view topic, std::size_t bytes) const;
  void on_shard_message(ShardIndex from, const msg::RoomRequest& request);
  void restore(MessageRef message);
  // A bounded page. The request carries the cursor, so a scan leaves no state here.
  [[nodiscard]] msg::ScanPage scan(const msg::ScanRequest& request);
  void on_shard_message(ShardIndex from, const msg::ScanRequest& request);
  void on_timer(Entry& entry);

 private:
  void replace(const MessageRef& message, record::MessageId stored_as, bool must_be_kept, record::BodyId staged);
  void write_to_journal(Entry& entry, record::MessageId stored_as, record::BodyId staged);
  [[nodiscard]] bool take_quota(const MessageRef& message, bool must_be_kept);
  void clear(Entry& entry);
  void erase(Entry& entry);

  ShardContext& context_;
  JournalWriter& journal_;
  DropReporter& drops_;
  ShardChannel& channel_;
  TopicIndex<Entry> entries_;
  std::size_t deletions_ = 0;
};

}  // namespace ternmq::broker
