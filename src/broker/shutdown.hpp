// Stops a shard cleanly: accepts no more messages, delivers those it has accepted, then disconnects the clients.
#pragma once
#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class Disconnector;
class DropReporter;
class SessionManager;
class ShardChannel;
class SharedGroups;
struct ShardContext;

class Shutdown : Pinned {
 public:
  Shutdown(ShardContext& context, DropReporter& drops, ShardChannel& channel, SharedGroups& groups,
           Disconnector& disconnector, SessionManager& sessions)
      : context_(context),
        drops_(drops),
        channel_(channel),
        groups_(groups),
        disconnector_(disconnector),
        sessions_(sessions) {}

  void begin();
  void on_shard_message(ShardIndex /*from*/, const msg::Stopping& /*stopping*/) { ++shards_stopping_; }
  // Once a turn.
  void advance();

  [[nodiscard]] bool is_complete() const { return is_complete_; }
  [[nodiscard]] RunTime next_deadline() const { return next_poll_at_; }

 private:
  ShardContext& context_;
  DropReporter& drops_;
  ShardChannel& channel_;
  SharedGroups& groups_;
  Disconnector& disconnector_;
  SessionManager& sessions_;
  RunTime give_up_at_ = never;
  RunTime next_poll_at_ = never;
  std::uint32_t shards_stopping_ = 0;
  bool is_complete_ = false;
};

}  // namespace ternmq::broker
