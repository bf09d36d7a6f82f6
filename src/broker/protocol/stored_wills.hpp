// After a restart, delays the stored wills for as long as their clients keep reconnecting.
#pragma once
#include <unordered_map>

#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class SessionManager;
class SessionTable;
class ShardChannel;
struct ShardContext;

// A client that reconnects cancels its will. One that uses a new client id each time is recognised by its identity and
// its will, provided that no other stored will is the same.
class StoredWills : Pinned {
 public:
  StoredWills(ShardContext& context, SessionTable& session_table, ShardChannel& channel, SessionManager& sessions)
      : context_(context), session_table_(session_table), channel_(channel), sessions_(sessions) {}

  // Call this for every stored will, including those of other shards.
  void count(const MessageView& will);
  // Call this for each of this shard's wills, once all are counted.
  void add(const Session& session);

  void note_return();
  // Call this for a login that found no pending will under its own client id.
  void note_login(std::string_view identity, const mqtt::Publish& will);
  void on_shard_message(ShardIndex from, const msg::WillRenewed& renewed);

  // When to publish the remaining wills. Each reconnect postpones it.
  [[nodiscard]] RunTime due_at();

 private:
  [[nodiscard]] std::uint64_t key_of(std::string_view topic, Bytes payload, bool retain) const;
  [[nodiscard]] bool is_unique(std::uint64_t key) const;

  ShardContext& context_;
  SessionTable& session_table_;
  ShardChannel& channel_;
  SessionManager& sessions_;
  RunTime began_at_;
  std::unordered_map<std::uint64_t, std::uint32_t> counts_;  // These two are emptied when the wait is over.
  std::unordered_map<std::uint64_t, SessionId> owners_;      // Keyed by `key_of` plus the identity's hash.
};

}  // namespace ternmq::broker
