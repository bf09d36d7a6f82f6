// The life of the sessions whose home is this shard: takeover, resumption, wills and expiry.
#pragma once
#include <set>
#include <string_view>
#include <vector>

#include "base/hash_index.hpp"
#include "broker/model/part.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

class SessionManager : public Part {
 public:
  using Part::Part;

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
  // For a session that is not stored and has outgrown its share of the memory. The first is safe within a fan-out.
  void overrun(Session& session);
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
  [[nodiscard]] Session* find(std::string_view key) const;
  [[nodiscard]] Session* find(SessionId id) { return sessions_.find(id); }
  // For a walk over all: null for an empty slot.
  [[nodiscard]] Session* at(std::uint32_t slot) { return sessions_.at(slot); }
  [[nodiscard]] std::uint32_t capacity() const { return sessions_.capacity(); }

  // The session's queues, for use in this turn. Those that are empty at its end are freed.
  Queues& touch(Session& session) {
    if (session.queues == nullptr || !session.queues->is_touched) {
      begin_touch(session);
    }
    return *session.queues;
  }
  void free_empty_queues();

  void on_timer(Session& session);
  // Counts what the end of the process loses.
  void record_undelivered();

 private:
  Session& create(std::string_view key, const Principal& principal);
  void write_to_journal(Session& session, bool had_will);
  void begin_touch(Session& session);
  void evict(Connection& old, const Connection& successor);
  void leave(Session& session, RunTime left);
  void publish_will(Session& session);
  void erase_will(Session& session);
  void erase(Session& session);
  void forget_durable_ends();
  [[nodiscard]] std::uint32_t lasts_s(const Session& session) const;
  void record_undelivered(Session& session);
  void count_queued(Queues& queues, std::uint64_t messages, std::uint64_t bytes);

  Slab<Session> sessions_;
  HashIndex<Session> by_key_;
  std::vector<SessionId> touched_;
  // The hashes of the keys whose sessions a crash could still bring back: in order, and to look up.
  RingQueue<std::pair<Mark, std::uint64_t>> recent_ends_;
  std::multiset<std::uint64_t> recently_ended_;
};

}  // namespace ternmq::broker
