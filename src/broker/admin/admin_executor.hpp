// Works through the requests of operators and of management, one job at a time. It runs on the first shard alone.
#pragma once
#include <expected>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "base/pinned.hpp"
#include "broker/admin/remote_backup.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class CommandVerifier;
class ConfigManager;
class JournalWriter;
class ShardChannel;
class SysTopics;
class TimeFloor;
struct ConsoleDeps;
struct ShardContext;

// An error is for the operator.
using Answer = std::expected<Json, std::string>;
using OnAnswer = std::function<void(Answer)>;

std::string to_json(Answer answer);

class AdminExecutor : Pinned {
 public:
  AdminExecutor(ShardContext& context, JournalWriter& journal, ShardChannel& channel, TimeFloor& time_floor,
                SysTopics& sys_topics, CommandVerifier& command_verifier, ConfigManager& config_manager,
                const ConsoleDeps& console_deps)
      : context_(context),
        journal_(journal),
        channel_(channel),
        time_floor_(time_floor),
        sys_topics_(sys_topics),
        command_verifier_(command_verifier),
        config_manager_(config_manager),
        console_deps_(console_deps),
        backup_(context, journal) {}

  void on_shard_message(ShardIndex from, const msg::Ask& ask);
  void on_shard_message(ShardIndex from, msg::AdminTaskDone& done);
  void on_store_reply(const StoreReply& reply) { backup_.on_store_reply(reply); }
  [[nodiscard]] RemoteBackup& backup() { return backup_; }

  // In each turn. Returns when it is due again.
  [[nodiscard]] RunTime advance();

  // A job runs when those before it have given their answers.
  void add_job(std::function<void(OnAnswer)> job, OnAnswer then = {});

  // For the job that is running.
  void send_errand(AdminTask task, ShardSet shards, std::function<void(AdminTaskResult)> then);
  [[nodiscard]] AdminTask adoption_of(SharedSetup setup) const;
  // Has all shards take up the setup, and the ledger's auth snapshot. `then` learns how many clients that closed.
  void adopt(SharedSetup setup, OnAnswer then);
  // Once all that was written to the journal is on disk, or storage fails. `then` learns which.
  void once_durable(std::function<void(bool)> then);

 private:
  struct Job {
    std::function<void(OnAnswer)> run;
    OnAnswer then;
  };

  void open();

  ShardContext& context_;
  JournalWriter& journal_;
  ShardChannel& channel_;
  TimeFloor& time_floor_;
  SysTopics& sys_topics_;
  CommandVerifier& command_verifier_;
  ConfigManager& config_manager_;
  const ConsoleDeps& console_deps_;
  RemoteBackup backup_;
  bool is_open_ = false;
  bool is_busy_ = false;
  RingQueue<Job> jobs_;
  ShardSet errand_runners_;
  AdminTaskResult result_;
  std::function<void(AdminTaskResult)> after_errand_;
  Mark awaited_ = 0;
  std::function<void(bool)> after_disk_;
};

}  // namespace ternmq::broker
