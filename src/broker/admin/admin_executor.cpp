#include "broker/admin/admin_executor.hpp"

#include "broker/admin/console.hpp"
#include "broker/core.hpp"

namespace ternmq::broker {

std::string to_json(Answer answer) {
  return answer ? answer->plain("ok", true).str() : JsonObject().text("error", answer.error()).plain("ok", false).str();
}

void AdminExecutor::on_shard_message(ShardIndex /*from*/, const msg::Ask& ask) {
  const std::shared_ptr<const Request> request = ask.request;
  const auto reply = [this, request](Answer answer) {
    core_.channel.send(request->shard, msg::Reply{request->asker, to_json(std::move(answer))});
  };
  if (request->is_signed) {
    add_job([this, request](OnAnswer done) { core_.command_verifier.on_command(*request, std::move(done)); }, reply);
  } else if (is_open_) {
    answer_console(core_, *request, reply);
  } else {  // Another shard was ready first.
    add_job([this, request, reply](const OnAnswer& done) {
      answer_console(core_, *request, reply);
      done(JsonObject());
    });
  }
}

void AdminExecutor::open() {
  is_open_ = true;
  core_.config_manager.start();
  core_.command_verifier.start();
}

RunTime AdminExecutor::advance() {
  if (!core_.recovery.is_done() || core_.shutdown.has_begun()) {
    return never;
  }
  if (!is_open_) {
    open();
  }
  core_.time_floor.advance();
  const RunTime due =
      std::min({core_.config_manager.advance(), core_.command_verifier.advance(), core_.sys_topics.advance()});
  if (const bool is_durable = core_.journal.is_durable(awaited_);
      after_disk_ && (is_durable || core_.journal.health() == StoreHealth::failing)) {
    std::exchange(after_disk_, {})(is_durable);
    return core_.now.run;
  }
  if (is_busy_ || jobs_.empty()) {
    // A disk that starts to fail wakes nobody.
    return after_disk_ ? std::min(due, core_.now.run + std::chrono::seconds{1}) : due;
  }
  is_busy_ = true;
  Job job = jobs_.pop_front();
  job.run([this, then = std::move(job.then)](Answer answer) {
    is_busy_ = false;
    if (then) {
      then(std::move(answer));
    }
  });
  return core_.now.run;
}

void AdminExecutor::add_job(std::function<void(OnAnswer)> job, OnAnswer then) {
  jobs_.push_back({std::move(job), std::move(then)});
}

void AdminExecutor::send_errand(AdminTask task, ShardSet shards, std::function<void(AdminTaskResult)> then) {
  errand_runners_ = shards;
  after_errand_ = std::move(then);
  const auto shared = std::make_shared<const AdminTask>(std::move(task));
  shards.for_each([&](ShardIndex shard) { core_.channel.send(shard, msg::RunAdminTask{shared}); });
}

void AdminExecutor::on_shard_message(ShardIndex from, msg::AdminTaskDone& done) {
  result_.count += done.result->count;
  result_.next_slot = done.result->next_slot;
  std::ranges::move(done.result->rows, std::back_inserter(result_.rows));
  result_.identities.merge(done.result->identities);
  errand_runners_.set(from, false);
  if (errand_runners_.empty()) {
    std::exchange(after_errand_, {})(std::exchange(result_, {}));
  }
}

AdminTask AdminExecutor::adoption_of(SharedSetup setup) const {
  return {.setup = std::move(setup),
          .auth_snapshot = std::make_shared<AuthSnapshot>(core_.shared.ledger, core_.crypto)};
}

void AdminExecutor::adopt(SharedSetup setup, OnAnswer then) {
  send_errand(adoption_of(std::move(setup)), core_.everyone, [then = std::move(then)](const AdminTaskResult& result) {
    then(JsonObject().plain("closed_clients", result.count));
  });
}

void AdminExecutor::once_durable(std::function<void(bool)> then) {
  awaited_ = core_.journal.is_on() ? core_.journal.await() : 0;
  after_disk_ = std::move(then);
}

}  // namespace ternmq::broker
