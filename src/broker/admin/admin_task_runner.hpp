// Runs the admin tasks on this shard, a slice in each turn, so that a million sessions do not stall the clients.
#pragma once
#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class Authenticator;
class Bridges;
class Disconnector;
class RetainedStore;
class Router;
class SessionManager;
class SessionTable;
class ShardChannel;
class SysTopics;
struct ShardContext;

class AdminTaskRunner : Pinned {
 public:
  AdminTaskRunner(ShardContext& context, SessionTable& session_table, ShardChannel& channel,
                  Authenticator& authenticator, RetainedStore& retained, Router& router, Disconnector& disconnector,
                  SessionManager& sessions, SysTopics& sys_topics, Bridges& bridges)
      : context_(context),
        session_table_(session_table),
        channel_(channel),
        authenticator_(authenticator),
        retained_(retained),
        router_(router),
        disconnector_(disconnector),
        sessions_(sessions),
        sys_topics_(sys_topics),
        bridges_(bridges) {}

  // The admin executor sends the next task only when this one is done.
  void on_shard_message(ShardIndex from, msg::RunAdminTask& message);
  void advance();
  [[nodiscard]] bool has_work() const;

 private:
  // Each returns whether the task is done.
  [[nodiscard]] bool visit_sessions();
  [[nodiscard]] bool delete_some_retained();

  void visit(Session& session);
  void recheck_access(Session& session);
  void review_dynamic_user(Session& session);

  ShardContext& context_;
  SessionTable& session_table_;
  ShardChannel& channel_;
  Authenticator& authenticator_;
  RetainedStore& retained_;
  Router& router_;
  Disconnector& disconnector_;
  SessionManager& sessions_;
  SysTopics& sys_topics_;
  Bridges& bridges_;
  std::shared_ptr<const AdminTask> task_;
  AdminTaskResult result_;
  std::uint32_t slot_ = 0;
  std::string topic_cursor_;
};

}  // namespace ternmq::broker
