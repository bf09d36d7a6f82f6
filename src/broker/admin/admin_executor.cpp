#include "broker/admin/admin_executor.hpp"

#include "broker/admin/console.hpp"
#include "broker/core.hpp"

namespace ternmq::broker {

std::string to_json(Answer answer) {
  return answer ? answer->plain("ok", true).str() : JsonObject().text("error", answer.error()).plain("ok", false).str();
}

void Office::on_letter(ShardIndex /*from*/, const letter::Ask& ask) {
  const std::shared_ptr<const Request> request = ask.request;
  const auto reply = [this, request](Answer answer) {
    core_.post.send(request->shard, letter::Reply{request->asker, to_json(std::move(answer))});
  };
  if (request->is_signed) {
    add_job([this, request](OnAnswer done) { core_.management.on_command(*request, std::move(done)); }, reply);
  } else if (is_open_) {
    answer_console(core_, *request, reply);
  } else {  // Another shard was ready first.
    add_job([this, request, reply](const OnAnswer& done) {
      answer_console(core_, *request, reply);
      done(JsonObject());
    });
  }
}

void Office::open() {
  is_open_ = true;
  core_.configurations.start();
  core_.management.start();
}

RunTime Office::advance() {
  if (!core_.restorer.is_done() || core_.shutdown.has_begun()) {
    return never;
  }
  if (!is_open_) {
    open();
  }
  core_.time_floor.advance();
  const RunTime due = std::min({core_.configurations.advance(), core_.management.advance(), core_.bulletin.advance()});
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

void Office::add_job(std::function<void(OnAnswer)> job, OnAnswer then) {
  jobs_.push_back({std::move(job), std::move(then)});
}

void Office::send_errand(Errand errand, ShardSet shards, std::function<void(Findings)> then) {
  errand_runners_ = shards;
  after_errand_ = std::move(then);
  const auto shared = std::make_shared<const Errand>(std::move(errand));
  shards.for_each([&](ShardIndex shard) { core_.post.send(shard, letter::RunErrand{shared}); });
}

void Office::on_letter(ShardIndex from, letter::ErrandDone& done) {
  findings_.count += done.findings->count;
  findings_.next_slot = done.findings->next_slot;
  std::ranges::move(done.findings->rows, std::back_inserter(findings_.rows));
  findings_.identities.merge(done.findings->identities);
  errand_runners_.set(from, false);
  if (errand_runners_.empty()) {
    std::exchange(after_errand_, {})(std::exchange(findings_, {}));
  }
}

Errand Office::adoption_of(SharedSetup setup) const {
  return {.setup = std::move(setup), .roster = std::make_shared<Roster>(core_.commons.ledger, core_.crypto)};
}

void Office::adopt(SharedSetup setup, OnAnswer then) {
  send_errand(adoption_of(std::move(setup)), core_.everyone, [then = std::move(then)](const Findings& findings) {
    then(JsonObject().plain("closed_clients", findings.count));
  });
}

void Office::once_durable(std::function<void(bool)> then) {
  awaited_ = core_.journal.is_on() ? core_.journal.await() : 0;
  after_disk_ = std::move(then);
}

}  // namespace ternmq::broker
