// Runs console requests and management commands, one job at a time, on the first shard only.
#pragma once
#include <atomic>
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

// A JSON object, or an error message for the operator.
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

  void on_shard_message(ShardIndex from, const msg::AdminRequest& ask);
  void on_shard_message(ShardIndex from, msg::AdminTaskDone& done);
  void on_store_reply(const StoreReply& reply) { backup_.on_store_reply(reply); }
  [[nodiscard]] RemoteBackup& backup() { return backup_; }

  // Call in each turn. Returns the time at which it must run again.
  [[nodiscard]] RunTime advance();

  // A job starts when all earlier jobs have answered.
  void add_job(std::function<void(OnAnswer)> job, OnAnswer then = {});

  // Only the running job may call the following.
  void run_task(AdminTask task, ShardSet shards, std::function<void(AdminTaskResult)> then);
  [[nodiscard]] AdminTask make_apply_task(SharedSetup setup) const;
  // Applies the setup and a fresh auth snapshot on all shards. `then` gets the number of clients that this closed.
  void apply_on_shards(SharedSetup setup, OnAnswer then);
  // Runs `work` in the supervisor's job, and then `then` on this shard.
  void run_off_shard(std::function<void()> work, std::function<void()> then);
  // Calls `then` with true once all journal writes so far are on disk, or with false if storage fails.
  void once_durable(std::function<void(bool)> then);

 private:
  struct Job {
    std::function<void(OnAnswer)> run;
    OnAnswer then;
  };

  void open();
  void renew_ticket_secrets();

  ShardContext& context_;
  JournalWriter& journal_;
  ShardChannel& channel_;
  TimeFloor& time_floor_;
  SysTopics& sys_topics_;
  CommandVerifier& command_verifier_;
  ConfigManager& config_manager_;
  const ConsoleDeps& console_deps_;
  RemoteBackup backup_;
  std::optional<WallTime> ticket_secrets_made_at_;
  bool is_open_ = false;
  bool is_busy_ = false;
  RingQueue<Job> jobs_;
  ShardSet busy_shards_;
  AdminTaskResult result_;
  std::function<void(AdminTaskResult)> after_task_;
  std::shared_ptr<std::atomic<bool>> is_work_done_;  // The work may outlast the shard.
  std::function<void()> after_work_;
  BatchSeq awaited_ = 0;
  std::function<void(bool)> after_disk_;
};

}  // namespace ternmq::broker
