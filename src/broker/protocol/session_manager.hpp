// The lifecycle of the sessions whose home is this shard: takeover, resumption, wills and expiry.
#pragma once
#include <set>
#include <string_view>
#include <vector>

#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

class Authorizer;
class Backpressure;
class Disconnector;
class DropReporter;
class Fanout;
class PacketReader;
class JournalWriter;
class MemoryBudget;
class Outbound;
class QueueShares;
class Refusals;
class Router;
class SessionTable;
class SharedMembers;
class SpillReader;
class StoredWills;
class SubscribeHandler;
class Transport;
struct ShardContext;

class SessionManager : Pinned {
 public:
  SessionManager(ShardContext& context, JournalWriter& journal, SessionTable& session_table, DropReporter& drops,
                 MemoryBudget& memory_budget, Authorizer& authorizer, Transport& transport, Router& router,
                 Backpressure& backpressure, Fanout& fanout, SharedMembers& members, Outbound& outbound,
                 Refusals& refusals, QueueShares& shares, SpillReader& spill_reader, Disconnector& disconnector,
                 PacketReader& packet_reader, StoredWills& stored_wills, SubscribeHandler& subscribe_handler)
      : context_(context),
        journal_(journal),
        session_table_(session_table),
        drops_(drops),
        memory_budget_(memory_budget),
        authorizer_(authorizer),
        transport_(transport),
        router_(router),
        backpressure_(backpressure),
        fanout_(fanout),
        members_(members),
        outbound_(outbound),
        refusals_(refusals),
        shares_(shares),
        spill_reader_(spill_reader),
        disconnector_(disconnector),
        packet_reader_(packet_reader),
        stored_wills_(stored_wills),
        subscribe_handler_(subscribe_handler) {}

  struct ClaimResult {
    Session* session = nullptr;
    bool was_present = false;
    const mqtt::Violation* refusal = nullptr;  // Why there is no session.
  };

  // Finds or creates the session that a CONNECT asks for, and closes any other connection that is using it.
  ClaimResult claim(const Connection& connection);
  // Call this after CONNACK is written.
  void attach(Session& session, Connection& connection);
  // May end the session.
  void detach(Session& session, WillFate fate);

  // The session must have no connection.
  void end(Session& session);
  // Ends a session that is not stored and has exceeded its share of memory.
  void end_overrun(Session& session);
  // For a will whose client has reconnected under another client id, or is told to log in again.
  void cancel_will(Session& session) { erase_will(session); }
  // For a will that its client is no longer allowed to publish. Counts it as dropped.
  void drop_will(Session& session);
  // Called before shutdown, which would lose these wills.
  void publish_unstored_wills();
  // After the access rules change, drops the will, the subscriptions and the queued messages that they forbid.
  void withdraw_forbidden(Session& session);
  // Finds or creates a bridge's session. The limit on sessions does not apply.
  Session& ensure_bridge_session(std::string_view key, const Principal& principal, bool outlasts_link);

  // Recreates a stored session, whose key must be unused. It has no timer until `start_restored_timers`.
  Session& restore(const record::Session& stored, const Principal& principal);
  // Gives the session a key that no client can log in to.
  void make_unreachable(Session& session);
  void start_restored_timers(Session& session, StoredTime left_at);

  [[nodiscard]] std::uint32_t granted_expiry_s(const Connection& connection, std::uint32_t asked_s) const;

  void on_timer(Session& session);
  void on_shard_message(ShardIndex from, const msg::GroupOverrun& overrun);
  // Counts as dropped the queued messages that are lost when the process exits.
  void record_undelivered();

 private:
  void write_to_journal(Session& session, bool had_will);
  void evict(Connection& old, const Connection& successor);
  void start_offline_timers(Session& session, RunTime left);
  void publish_will(Session& session);
  void erase_will(Session& session);
  void erase(Session& session);
  void forget_durable_ends();
  [[nodiscard]] std::uint32_t effective_expiry_s(const Session& session) const;
  void record_undelivered(Session& session);

  ShardContext& context_;
  JournalWriter& journal_;
  SessionTable& session_table_;
  DropReporter& drops_;
  MemoryBudget& memory_budget_;
  Authorizer& authorizer_;
  Transport& transport_;
  Router& router_;
  Backpressure& backpressure_;
  Fanout& fanout_;
  SharedMembers& members_;
  Outbound& outbound_;
  Refusals& refusals_;
  QueueShares& shares_;
  SpillReader& spill_reader_;
  Disconnector& disconnector_;
  PacketReader& packet_reader_;
  StoredWills& stored_wills_;
  SubscribeHandler& subscribe_handler_;
  // Key hashes of the sessions whose end is not durable yet, so that a crash could restore them. The queue keeps them
  // in order, and the set is for lookups.
  RingQueue<std::pair<BatchSeq, std::uint64_t>> recent_ends_;
  std::multiset<std::uint64_t> recently_ended_;
};

}  // namespace ternmq::broker
