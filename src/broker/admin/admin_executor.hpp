// Works through the requests of operators and of management, one job at a time. It runs on the first shard alone.
#pragma once
#include <expected>
#include <functional>

#include "base/json.hpp"
#include "broker/admin/remote_backup.hpp"
#include "broker/ipc/shard_messages.hpp"
#include "broker/model/part.hpp"

namespace ternmq::broker {

// An error is for the operator.
using Answer = std::expected<JsonObject, std::string>;
using OnAnswer = std::function<void(Answer)>;

std::string to_json(Answer answer);

class AdminExecutor : public Part {
 public:
  using Part::Part;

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

  RemoteBackup backup_{core_};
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
