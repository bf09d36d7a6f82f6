// Decides what happens when a queue grows: whether it keeps up, what is shed, and what happens at its quota or share.
#pragma once
#include <optional>

#include "base/pinned.hpp"
#include "broker/delivery/fanout.hpp"
#include "broker/model/drop_reason.hpp"

namespace ternmq::broker {

class DropReporter;
class Holds;
class JournalWriter;
class MemoryBudget;
class Outbound;
class QueueJournal;
class QueueShares;
class QueueWarnings;
class Refusals;
class Router;
class SessionTable;
class SharedGroups;
class SpillReader;
struct ShardContext;

class Backpressure : Pinned {
 public:
  Backpressure(ShardContext& context, JournalWriter& journal, SessionTable& session_table, DropReporter& drops,
               MemoryBudget& memory_budget, Router& router, SharedGroups& groups, Holds& holds, Outbound& outbound,
               QueueJournal& queue_journal, QueueWarnings& queue_warnings, Refusals& refusals, QueueShares& shares,
               SpillReader& spill_reader)
      : context_(context),
        journal_(journal),
        session_table_(session_table),
        drops_(drops),
        memory_budget_(memory_budget),
        router_(router),
        groups_(groups),
        holds_(holds),
        outbound_(outbound),
        queue_journal_(queue_journal),
        queue_warnings_(queue_warnings),
        refusals_(refusals),
        shares_(shares),
        spill_reader_(spill_reader) {}

  // Whether the message may be queued. If not, the drop is recorded. Either way the publication may now want a hold.
  [[nodiscard]] bool admits(Recipient recipient, Publication& publication, mqtt::Qos qos);
  void note_queued(Recipient recipient, RunTime expires_at);
  // After the queue has shrunk, or its recipient has gone offline.
  void relax(Recipient recipient);
  // Before the recipient is destroyed.
  void forget(Recipient recipient);

  [[nodiscard]] static bool keeps_up(Recipient recipient);
  // If the recipient is in the `holding` phase, it will end the publisher's hold when it leaves that phase.
  static void note_held(Recipient recipient, Publisher publisher);

  // Whether the amount has reached the configured queue quota.
  [[nodiscard]] bool is_full(Spill::Amount amount) const;
  // Whether the backlog is far below the threshold at which it counts as behind.
  [[nodiscard]] bool is_light(const DeliveryQueue& backlog) const;

  // Whether the next message of a stored queue should be kept only on disk.
  [[nodiscard]] bool belongs_on_disk(Recipient recipient);

  DeliveryQueue& backlog_of(Recipient recipient);
  void on_timer(BackpressureState& backpressure);

 private:
  void fall_behind(Recipient recipient, Publication& publication);
  [[nodiscard]] bool exceeds_quota(const DeliveryQueue& backlog, mqtt::Qos qos) const;
  [[nodiscard]] std::optional<DropReason> check_room(Recipient recipient, mqtt::Qos qos, std::size_t message_bytes);
  // Whether the backlog is past 1/`divisor` of the threshold at which it counts as behind.
  [[nodiscard]] bool reaches_mark(std::uint64_t messages, std::uint64_t bytes, unsigned divisor) const;

  [[nodiscard]] std::uint64_t overshoot_bytes() const;
  [[nodiscard]] Duration budget() const;

  BackpressureState& state_of(Recipient recipient);
  void enter(BackpressureState& backpressure, BackpressureState::Phase phase);
  void note_progress(BackpressureState& backpressure);
  void end_holds(BackpressureState& backpressure);
  void set_timer(BackpressureState& backpressure);
  void review_share(Recipient recipient);
  void purge_expired(BackpressureState& backpressure);

  ShardContext& context_;
  JournalWriter& journal_;
  SessionTable& session_table_;
  DropReporter& drops_;
  MemoryBudget& memory_budget_;
  Router& router_;
  SharedGroups& groups_;
  Holds& holds_;
  Outbound& outbound_;
  QueueJournal& queue_journal_;
  QueueWarnings& queue_warnings_;
  Refusals& refusals_;
  QueueShares& shares_;
  SpillReader& spill_reader_;
};

}  // namespace ternmq::broker
