// Reads the tail of a backlog back from disk, a page at a time, and drops the messages that have expired there.
#pragma once
#include <map>

#include "base/pinned.hpp"
#include "broker/delivery/large_bodies.hpp"
#include "broker/model/delivery_queue.hpp"

namespace ternmq::broker {

class Authorizer;
class Backpressure;
class CompactQueues;
class DropReporter;
class JournalWriter;
class Outbound;
class QueueJournal;
class SessionTable;
class SharedGroups;
struct ShardContext;

class SpillReader : Pinned {
 public:
  SpillReader(ShardContext& context, JournalWriter& journal, SessionTable& session_table, DropReporter& drops,
              Authorizer& authorizer, Backpressure& backpressure, CompactQueues& compact_queues, SharedGroups& groups,
              Outbound& outbound, QueueJournal& queue_journal)
      : context_(context),
        journal_(journal),
        session_table_(session_table),
        drops_(drops),
        authorizer_(authorizer),
        backpressure_(backpressure),
        compact_queues_(compact_queues),
        groups_(groups),
        outbound_(outbound),
        queue_journal_(queue_journal),
        large_(context, journal) {}

  void note_spilled(Recipient recipient, const record::Enqueue& entry);
  void restore(Recipient recipient, const record::Backlog& stored);

  // For a stored session that has gone offline: removes a long queue from memory, leaving it on disk.
  void evict(Session& session);
  // For a bridge: keeps a message out of the queue until `take_back`, which is called when the connection has closed.
  void set_aside(Session& session, Delivery delivery);
  void take_back(Session& session);
  // For a recipient that is online and has a spill. Asks for a page if little is left in memory.
  void refill(Recipient recipient);
  void purge(Recipient recipient);
  // Before the recipient is destroyed.
  void forget(Recipient recipient);

  // Ignores replies to queries that it did not send.
  void on_reply(const StoreReply& reply);
  void retry_if_due();
  [[nodiscard]] RunTime next_deadline() const { return retry_at_; }

 private:
  struct PendingRead {
    Recipient recipient;
    Spill::Amount covered;  // What the range held when the read was sent.
    bool is_purge = false;
    bool has_failed = false;
    record::MessageId awaits = 0;  // Unless 0, `page` has come, and the pieces of its last message are being read.
    Buffer page;
    MessageRef last;  // That message, once it is whole.
  };

  void grow(Recipient recipient, record::EntryId first, record::EntryId last, Spill::Amount amount);
  void spill_all(Session& session);
  // Cancels the pending read, whose reply would be for an outdated range. Returns whether there was one.
  bool cancel_read(Recipient recipient);
  void ask(Recipient recipient, bool is_purge);
  [[nodiscard]] bool waits_for_pieces(PendingRead& pending_read, Bytes page);
  void on_pieces(record::MessageId id, const StoreReply& reply);
  void on_answer(std::uint64_t token, const StoreReply& reply);
  // These return whether the reply was valid.
  [[nodiscard]] bool take_page(const PendingRead& pending_read, Bytes records);
  [[nodiscard]] bool take_expired(Recipient recipient, Bytes records);
  void take_entry(Recipient recipient, const record::Enqueue& queued, Delivery delivery);
  [[nodiscard]] MessageRef message_of(const PendingRead& pending_read, const record::Body& body,
                                      record::Pieces& pieces);
  void resume_delivery(Recipient recipient);

  ShardContext& context_;
  JournalWriter& journal_;
  SessionTable& session_table_;
  DropReporter& drops_;
  Authorizer& authorizer_;
  Backpressure& backpressure_;
  CompactQueues& compact_queues_;
  SharedGroups& groups_;
  Outbound& outbound_;
  QueueJournal& queue_journal_;
  std::map<std::uint64_t, PendingRead> pending_reads_;  // By token.
  LargeBodies large_;
  RunTime retry_at_ = never;
};

}  // namespace ternmq::broker
