// Writes the changes to the queues of durable sessions and groups to the journal.
#pragma once
#include "base/pinned.hpp"
#include "broker/delivery/fanout.hpp"

namespace ternmq::broker {

class Backpressure;
class CompactQueues;
class JournalWriter;
class ShardChannel;
class SharedMembers;
class SpillReader;
class Transport;
struct ShardContext;

class QueueJournal : Pinned {
 public:
  QueueJournal(ShardContext& context, JournalWriter& journal, ShardChannel& channel, Transport& transport,
               Backpressure& backpressure, CompactQueues& compact_queues, SharedMembers& members,
               SpillReader& spill_reader)
      : context_(context),
        journal_(journal),
        channel_(channel),
        transport_(transport),
        backpressure_(backpressure),
        compact_queues_(compact_queues),
        members_(members),
        spill_reader_(spill_reader) {}

  // 0 if its queue is not stored.
  [[nodiscard]] static record::OwnerId owner_of(Recipient recipient);

  // For a recipient whose queue is stored. True if the delivery is only on disk, so that the caller need not queue it.
  [[nodiscard]] bool add(Recipient recipient, Publication& publication, Delivery& delivery, bool must_wait);
  // Adds to an offline session's compact queue. If it returns false, nothing was done, and the caller must queue it.
  [[nodiscard]] bool add_compact(Session& session, Publication& publication, Delivery& delivery);
  [[nodiscard]] bool stores_qos0(Recipient recipient, bool must_wait);
  // Call after writing its PUBLISH to the output.
  void note_sent(Session& session, Delivery& delivery);
  // Call before writing its PUBREL to the output.
  void note_released(Session& session, const Delivery& delivery);
  // A bridge's remote broker has refused it. It becomes an entry of the session's own queue, and is not in flight.
  void note_refused(Session& session, Delivery& delivery);
  // The session's retained scans have finished.
  void note_scanned(Session& session);

  // The rules no longer let the recipient have it. Call `finish` next.
  void note_withdrawn(Recipient recipient, const Delivery& delivery);

  // The delivery is done, refused or dropped, be it stored or not.
  void finish(Recipient recipient, Delivery& delivery) {
    if (delivery.entry != 0 || delivery.membership != nullptr) {
      settle(recipient, delivery);
    }
  }

 private:
  record::Enqueue make_entry(record::OwnerId owner, record::MessageId id, const MessageView& message,
                             Delivery& delivery);
  record::Enqueue write_entry(record::OwnerId owner, Publication& publication, Delivery& delivery, const Spill* spill,
                              bool spills);
  record::MessageId write_copy(const MessageView& message);
  void add_in_flight(Session& session, Delivery& delivery);
  void settle(Recipient recipient, Delivery& delivery);

  ShardContext& context_;
  JournalWriter& journal_;
  ShardChannel& channel_;
  Transport& transport_;
  Backpressure& backpressure_;
  CompactQueues& compact_queues_;
  SharedMembers& members_;
  SpillReader& spill_reader_;
};

}  // namespace ternmq::broker
