#include "broker/admin/admin_executor.hpp"

#include "broker/admin/command_verifier.hpp"
#include "broker/admin/config_manager.hpp"
#include "broker/admin/console.hpp"
#include "broker/auth/time_floor.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/monitor/sys_topics.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {

std::string to_json(Answer answer) {
  Json reply = answer ? std::move(*answer) : Json{{"error", answer.error()}};
  reply["ok"] = answer.has_value();
  return to_json_text(reply);
}

void AdminExecutor::on_shard_message(ShardIndex /*from*/, const msg::AdminRequest& ask) {
  const std::shared_ptr<const Request> request = ask.request;
  const auto reply = [this, request](Answer answer) {
    channel_.send(request->shard, msg::Reply{request->asker, to_json(std::move(answer))});
  };
  if (request->is_signed) {
    add_job([this, request](OnAnswer done) { command_verifier_.on_command(*request, std::move(done)); }, reply);
  } else if (is_open_) {
    answer_console(console_deps_, *request, reply);
  } else {  // The request came from a shard that finished recovery before this one.
    add_job([this, request, reply](const OnAnswer& done) {
      answer_console(console_deps_, *request, reply);
      done(Json::object());
    });
  }
}

void AdminExecutor::open() {
  is_open_ = true;
  ticket_secrets_made_at_ = context_.auth_snapshot->tickets.made_at;
  config_manager_.start();
  command_verifier_.start();
}

// Stores the first secrets. After each ticket lifetime, a new secret replaces the older of the two.
void AdminExecutor::renew_ticket_secrets() {
  const WallTime now = context_.now.wall;
  const bool is_due = !ticket_secrets_made_at_ || std::chrono::abs(now - *ticket_secrets_made_at_) >= ticket_lifetime;
  if (!is_due || !journal_.accepts_writes() ||
      std::ranges::count(context_.setup->config().listeners, config::Transport::tls, &config::Listener::transport) ==
          0) {
    return;
  }
  StoredTicketSecrets tickets = context_.auth_snapshot->tickets;
  if (ticket_secrets_made_at_) {
    tickets.secrets[1] = tickets.secrets[0];
    context_.crypto.fill_random(tickets.secrets[0]);
    add_job([this](OnAnswer done) { apply_on_shards(context_.setup, std::move(done)); });
  }
  ticket_secrets_made_at_ = tickets.made_at = now;
  context_.shared.metadata.put(journal_, MetadataStore::Section::state, StoredTicketSecrets::entry, tickets.to_text());
}

RunTime AdminExecutor::advance() {
  if (!context_.is_recovered || context_.is_stopping) {
    return never;
  }
  if (!is_open_) {
    open();
  }
  time_floor_.advance();
  renew_ticket_secrets();
  const RunTime due = std::min({config_manager_.advance(), command_verifier_.advance(), sys_topics_.advance()});
  if (const bool is_durable = journal_.is_durable(awaited_);
      after_disk_ && (is_durable || journal_.health() == StoreHealth::failing)) {
    std::exchange(after_disk_, {})(is_durable);
    return context_.now.run;
  }
  if (after_work_ && is_work_done_->load()) {
    std::exchange(after_work_, {})();
    return context_.now.run;
  }
  if (is_busy_ || jobs_.empty()) {
    // Poll while waiting for the disk, since a storage failure does not wake the shard.
    return after_disk_ ? std::min(due, context_.now.run + std::chrono::seconds{1}) : due;
  }
  is_busy_ = true;
  Job job = jobs_.pop_front();
  job.run([this, then = std::move(job.then)](Answer answer) {
    is_busy_ = false;
    if (then) {
      then(std::move(answer));
    }
  });
  return context_.now.run;
}

void AdminExecutor::add_job(std::function<void(OnAnswer)> job, OnAnswer then) {
  jobs_.push_back({std::move(job), std::move(then)});
}

void AdminExecutor::run_task(AdminTask task, ShardSet shards, std::function<void(AdminTaskResult)> then) {
  busy_shards_ = shards;
  after_task_ = std::move(then);
  const auto shared = std::make_shared<const AdminTask>(std::move(task));
  shards.for_each([&](ShardIndex shard) { channel_.send(shard, msg::RunAdminTask{shared}); });
}

void AdminExecutor::on_shard_message(ShardIndex from, msg::AdminTaskDone& done) {
  result_.count += done.result->count;
  result_.next_slot = done.result->next_slot;
  std::ranges::move(done.result->rows, std::back_inserter(result_.rows));
  result_.identities.merge(done.result->identities);
  result_.addresses.merge(done.result->addresses);
  busy_shards_.set(from, false);
  if (busy_shards_.empty()) {
    std::exchange(after_task_, {})(std::exchange(result_, {}));
  }
}

AdminTask AdminExecutor::make_apply_task(SharedSetup setup) const {
  return {.setup = std::move(setup),
          .auth_snapshot = std::make_shared<AuthSnapshot>(context_.shared.metadata, context_.crypto)};
}

void AdminExecutor::apply_on_shards(SharedSetup setup, OnAnswer then) {
  run_task(make_apply_task(std::move(setup)), context_.everyone,
           [then = std::move(then)](const AdminTaskResult& result) { then(Json{{"closed_clients", result.count}}); });
}

void AdminExecutor::run_off_shard(std::function<void()> work, std::function<void()> then) {
  is_work_done_ = std::make_shared<std::atomic<bool>>(false);
  after_work_ = std::move(then);
  context_.shared.supervisor.run_job([work = std::move(work), is_done = is_work_done_] {
    work();
    is_done->store(true);
  });
}

void AdminExecutor::once_durable(std::function<void(bool)> then) {
  awaited_ = journal_.is_on() ? journal_.await() : 0;
  after_disk_ = std::move(then);
}

}  // namespace ternmq::broker
