// Rebuilds a shard's state from what was stored, before any client logs in.
#pragma once
#include <array>
#include <memory>

#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class Authenticator;
class Authorizer;
class Barriers;
class Bridges;
class DropReporter;
class Fanout;
class JournalWriter;
class RetainedReplay;
class RetainedStore;
class Router;
class SessionManager;
class SessionTable;
class ShardChannel;
class SharedGroups;
class SharedMembers;
class SpillReader;
class StoredRules;
class StoredWills;
struct ShardContext;

// Stage 0: each shard reads all records and restores those that it owns. Stage 1: each finishes routing the messages
// that the last run left half routed. Stage 2: the first shard journals that, and clients may log in. A stage begins
// when every shard has finished the one before.
class Recovery : Pinned {
 public:
  Recovery(ShardContext& context, JournalWriter& journal, SessionTable& session_table, DropReporter& drops,
           Barriers& barriers, ShardChannel& channel, Authenticator& authenticator, Authorizer& authorizer,
           StoredRules& stored_rules, RetainedStore& retained, Router& router, Fanout& fanout, SharedGroups& groups,
           SharedMembers& members, RetainedReplay& retained_replay, SpillReader& spill_reader, SessionManager& sessions,
           StoredWills& stored_wills, Bridges& bridges);
  ~Recovery();

  // Only the first call does anything.
  void start();

  void on_shard_message(ShardIndex from, const msg::Restored& restored);

 private:
  class Work;

  void announce(std::uint8_t stage);

  ShardContext& context_;
  ShardChannel& channel_;
  StoredRules& stored_rules_;
  std::unique_ptr<Work> work_;
  bool has_started_ = false;
  std::array<std::uint32_t, 2> shards_past_{};  // By stage.
};

}  // namespace ternmq::broker
