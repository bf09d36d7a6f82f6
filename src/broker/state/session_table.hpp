// Holds the sessions whose home is this shard, and gives each its queues only while it needs them.
#pragma once
#include <functional>
#include <string_view>
#include <vector>

#include "base/containers/hash_index.hpp"
#include "base/pinned.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

struct ShardContext;

class SessionTable : Pinned {
 public:
  explicit SessionTable(ShardContext& context) : context_(context) {}

  // For these two, the key must not be in use.
  Session& create(std::string_view key, const Principal& principal);
  void rename(Session& session, std::string_view key);
  void destroy(Session& session);

  template <typename Visit>
  void for_each(Visit visit) {
    sessions_.for_each(visit);
  }
  [[nodiscard]] Session* find(std::string_view key) const;
  [[nodiscard]] Session* find(SessionId id) { return sessions_.find(id); }
  // For iterating by slot. Null for an empty slot.
  [[nodiscard]] Session* at(std::uint32_t slot) { return sessions_.at(slot); }
  [[nodiscard]] std::uint32_t capacity() const { return sessions_.capacity(); }

  // The session's queues, created or expanded if needed. They are freed at the end of the turn if they are empty.
  Queues& queues_of(Session& session) {
    if (session.queues == nullptr || !session.queues->is_used_in_turn) {
      begin_use(session);
    }
    return *session.queues;
  }
  // Call at the end of a turn. Queues that were used in it and are not empty are passed to `compact`.
  void free_empty_queues(const std::function<void(Session&)>& compact);

  // For a session whose queue has outgrown its share of memory. It takes no more messages, and its timer ends it.
  void overrun(Session& session);

 private:
  void begin_use(Session& session);
  void count_queued(Queues& queues, std::uint64_t messages, std::uint64_t bytes);

  ShardContext& context_;
  Slab<Session> sessions_;
  HashIndex<Session> by_key_;
  std::vector<SessionId> used_in_turn_;
};

}  // namespace ternmq::broker
