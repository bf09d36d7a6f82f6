// Streams retained messages to a new subscription, page by page from each shard that owns some, at the client's pace.
#pragma once
#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class Authorizer;
class Backpressure;
class Barriers;
class DropReporter;
class Outbound;
class QueueJournal;
class Router;
class SessionTable;
class ShardChannel;
struct ShardContext;

// A scan runs alongside live messages, and never sends an older value after a newer one. It skips a retained message if
// that or a newer one was already delivered live, or if it is so new that it will be.
class RetainedReplay : Pinned {
 public:
  RetainedReplay(ShardContext& context, SessionTable& session_table, DropReporter& drops, Barriers& barriers,
                 ShardChannel& channel, Authorizer& authorizer, Router& router, Backpressure& backpressure,
                 Outbound& outbound, QueueJournal& queue_journal)
      : context_(context),
        session_table_(session_table),
        drops_(drops),
        barriers_(barriers),
        channel_(channel),
        authorizer_(authorizer),
        router_(router),
        backpressure_(backpressure),
        outbound_(outbound),
        queue_journal_(queue_journal) {}

  // The scan starts once this `synced` barrier is confirmed.
  void add(Session& session, std::string_view filter, BarrierId barrier_id);
  // What is queued now is older than what the session's scans will find, so it goes first.
  static void wait_for_backlog(Session& session);
  // Once the last page is sent: asks for the next, or ends the session's scans.
  void advance(Session& session);
  void note_live(Session& session, const MessageView& message, bool is_queued);

  void on_shard_message(ShardIndex from, msg::ScanPage& page);

 private:
  [[nodiscard]] bool should_send(const Session& session, const MessageView& message);
  [[nodiscard]] bool may_author_publish(const MessageView& message);
  void queue_retained(Session& session, Delivery delivery);

  ShardContext& context_;
  SessionTable& session_table_;
  DropReporter& drops_;
  Barriers& barriers_;
  ShardChannel& channel_;
  Authorizer& authorizer_;
  Router& router_;
  Backpressure& backpressure_;
  Outbound& outbound_;
  QueueJournal& queue_journal_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace ternmq::broker
