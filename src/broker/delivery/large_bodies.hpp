// Shares large messages that queues read from disk, so that a firmware image, say, is read and held in memory only
// once.
#pragma once
#include <map>

#include "base/pinned.hpp"
#include "broker/model/message.hpp"
#include "platform/store.hpp"

namespace ternmq::broker {

class JournalWriter;
struct ShardContext;

class LargeBodies : Pinned {
 public:
  LargeBodies(ShardContext& context, JournalWriter& journal) : context_(context), journal_(journal) {}

  // For a message that came whole in a page.
  [[nodiscard]] MessageRef share(record::MessageId id, const MessageView& message);
  // Null unless the whole message is in memory.
  [[nodiscard]] MessageRef find(record::MessageId id) const;

  // Starts reading the pieces that a page left out, a few at a time. False if the message is invalid.
  [[nodiscard]] bool begin_reading(const record::Body& body, BatchSeq needs);
  // The message that this reply is a part of, or 0.
  [[nodiscard]] record::MessageId message_of(const StoreReply& reply) const;
  // False once reading has ended, whether or not the message is complete.
  [[nodiscard]] bool continue_reading(record::MessageId id, Bytes records);
  void end_reading(record::MessageId id) { readings_.erase(id); }

  void forget_unused();
  [[nodiscard]] bool empty() const { return whole_.empty(); }

 private:
  struct Reading {
    MessageRef message;
    std::uint32_t filled = 0;
    std::uint32_t piece_bytes = 0;
    BatchSeq needs = 0;
    std::uint64_t token = 0;
  };

  ShardContext& context_;
  JournalWriter& journal_;
  std::map<record::MessageId, MessageRef> whole_;
  std::map<record::MessageId, Reading> readings_;
};

}  // namespace ternmq::broker
