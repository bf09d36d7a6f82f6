// The life of the sessions whose home is this shard: takeover, resumption, wills and expiry.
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

  struct Claim {
    Session* session = nullptr;
    bool was_present = false;
    const mqtt::Violation* refusal = nullptr;  // Why there is no session.
  };

  // Finds or makes the session that a connection asks for, and evicts the connection that has it.
  Claim claim(const Connection& connection);
  // After CONNACK is written.
  void attach(Session& session, Connection& connection);
  // May end the session.
  void detach(Session& session, WillFate fate);

  // It must have no connection.
  void end(Session& session);
  // For a session that is not stored and has outgrown its share of the memory.
  void end_overrun(Session& session);
  // Its client is back under another id.
  void void_will(Session& session) { erase_will(session); }
  // Its client has lost the right to publish it.
  void drop_will(Session& session);
  // Before a stop, which they would not outlast.
  void publish_unstored_wills();
  // After the rules have changed.
  void withdraw_forbidden(Session& session);
  // A bridge's session, which no client asks for and no quota limits.
  Session& provide(std::string_view key, const Principal& principal, bool outlasts_link);

  // Its key must be free. It waits without a timer until `leave_restored`.
  Session& restore(const record::Session& stored, const Principal& principal);
  // No client can ask for it any more.
  void set_aside(Session& session);
  void leave_restored(Session& session, StoredTime left_at);

  [[nodiscard]] std::uint32_t granted_expiry_s(const Connection& connection, std::uint32_t asked_s) const;

  void on_timer(Session& session);
  void on_shard_message(ShardIndex from, const msg::GroupOverrun& overrun);
  // Counts what the end of the process loses.
  void record_undelivered();

 private:
  void write_to_journal(Session& session, bool had_will);
  void evict(Connection& old, const Connection& successor);
  void leave(Session& session, RunTime left);
  void publish_will(Session& session);
  void erase_will(Session& session);
  void erase(Session& session);
  void forget_durable_ends();
  [[nodiscard]] std::uint32_t lasts_s(const Session& session) const;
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
  // The hashes of the keys whose sessions a crash could still bring back: in order, and to look up.
  RingQueue<std::pair<Mark, std::uint64_t>> recent_ends_;
  std::multiset<std::uint64_t> recently_ended_;
};

}  // namespace ternmq::broker
