// After a start, holds back the stored wills for as long as their clients are still coming back.
#pragma once
#include <unordered_map>

#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class SessionManager;
class SessionTable;
class ShardChannel;
struct ShardContext;

// A client that returns voids its will. One that draws a new id each time is known by its identity and its will, if
// no other stored will is the same.
class StoredWills : Pinned {
 public:
  StoredWills(ShardContext& context, SessionTable& session_table, ShardChannel& channel, SessionManager& sessions)
      : context_(context), session_table_(session_table), channel_(channel), sessions_(sessions) {}

  // For every stored will, of any shard.
  void count(const MessageView& will);
  // For those of this shard, once all are counted.
  void add(const Session& session);

  void note_return();
  // For a login that has found no waiting will under its own id.
  void note_login(std::string_view identity, const mqtt::Publish& will);
  void on_shard_message(ShardIndex from, const msg::WillRenewed& renewed);

  // It moves on with each return.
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
  std::unordered_map<std::uint64_t, SessionId> owners_;      // By that key with the identity's hash added.
};

}  // namespace ternmq::broker
