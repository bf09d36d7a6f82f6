#include "storage/maintenance.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ternmq::storage {
namespace {

using namespace std::chrono_literals;
using Cause = Fault::Cause;

constexpr std::size_t restarts_per_minute_max = 5;
constexpr auto answering_time = 5ms;
// The pause between passes, so that a small store is not re-read continuously.
constexpr auto scrub_pause = 10min;
constexpr auto scrub_retry_time = 1min;

}  // namespace

Maintenance::Maintenance(const EngineDeps& deps, EngineState& engine_state, const Manifest& manifest, Alarm& alarm)
    : deps_(deps), engine_state_(engine_state), manifest_(manifest), alarm_(alarm) {
  applier_.database.before_writing = [this](Span pages) {
    if (backup_run_) {
      backup_run_->preserve(pages);
    }
    if (sender_) {
      sender_->preserve(pages);
    }
  };
}

Outcome<StoredState> Maintenance::start() {
  TERNMQ_TRY(take(find_backups(volume_), backups_));
  TERNMQ_TRY(volume_.keep(FileName::preserved, {}));
  room_.refresh();
  const std::uint64_t alarms = alarm_.count;
  auto state = with_retries([&] { return recovery_.start(); });
  while (!state && state.error().cause == Cause::no_room) {
    is_damaged_ = alarm_.count != alarms;
    if (!make_room_after_fault()) {
      return fail(state.error().text + "; free some space on its disk, or enlarge the disk", Cause::no_room);
    }
    state = recovery_.start();
  }
  if (!state) {
    return state;
  }
  is_damaged_ = false;
  refresh_room();
  const Now now = deps_.host.now();
  if (!backups_.empty()) {
    const StoredTime age_us = now.stored() - std::min(now.stored(), backups_.front().head.made_at);
    const std::chrono::seconds interval{deps_.config.storage.backup_interval_s};
    backup_at_ = now.run + interval - std::min(interval, std::chrono::seconds{age_us / 1'000'000});
  }
  scrub_at_ = now.run + 10s;
  note_progress(now.run);
  // The store may be full only of garbage. Sweep for up to a second here, and do the rest while serving.
  while (engine_state_.is_full.load() && applier_.is_open() && applier_.is_sweep_due(true) &&
         deps_.host.now().run < now.run + 1s) {
    std::ignore = step();
  }
  return state;
}

RunTime Maintenance::step() {
  const RunTime now = deps_.host.now().run;
  if (applier_.is_open() || now >= reopen_at_) {
    const Outcome<bool> has_more = work(now);
    if (!has_more) {
      on_fault(has_more.error(), now);
    } else if (*has_more) {
      return now;
    }
  }
  if (applier_.is_open()) {
    return deps_.config.storage.scrub_bytes_per_s != 0 ? std::min(housekeeping_at_, scrub_at_) : housekeeping_at_;
  }
  if (reopen_at_ > now) {
    take_ready_queries(UINT64_MAX, now);
    for (QueryQueue* const query_queue : {&short_fetches_, &fetches_, &other_queries_}) {
      while (!query_queue->empty()) {
        query_queue->front()->reply = {.failed = true};
        reply(query_queue->pop_front());
      }
    }
  }
  return reopen_at_;
}

void Maintenance::note_progress(RunTime now) {
  if (applier_.read() >= lag_sample_.journal_end) {
    lag_sample_ = {now, engine_state_.journal_end.load()};
  }
  const auto oldest = [](QueryQueue& query_queue) {
    return query_queue.empty() ? never : query_queue.front()->waits_since;
  };
  engine_state_.unapplied_since.store(std::min({lag_sample_.at, oldest(short_fetches_), oldest(fetches_)}));
}

void Maintenance::take_ready_queries(std::uint64_t journal_position, RunTime now) {
  while (auto asked = engine_state_.queries.take()) {
    const std::uint64_t position = asked->position;
    awaiting_journal_.emplace(position, std::move(asked));
  }
  while (!awaiting_journal_.empty() && awaiting_journal_.begin()->first <= journal_position) {
    std::unique_ptr<PendingQuery> asked = std::move(awaiting_journal_.extract(awaiting_journal_.begin()).mapped());
    asked->waits_since = now;
    QueryQueue& query_queue = queue_for(asked->query);
    query_queue.push_back(std::move(asked));
  }
}

Maintenance::QueryQueue& Maintenance::queue_for(const StoreQuery& asked) {
  if (const auto* const page = std::get_if<query::Page>(&asked.what)) {
    return page->is_short ? short_fetches_ : fetches_;
  }
  return std::holds_alternative<query::Pieces>(asked.what) ? fetches_ : other_queries_;
}

Outcome<bool> Maintenance::work(RunTime now) {
  if (!applier_.is_open()) {
    TERNMQ_TRY(reopen());
  }
  const bool is_housekeeping_due = now >= housekeeping_at_;
  if (is_housekeeping_due) {
    housekeeping_at_ = now + 1s;
    refresh_room();
    TERNMQ_TRY(expire_history(history_bytes_max()));
    if (now >= sending_ends_at_) {
      end_sending("nothing was fetched for a minute");
    }
  }
  const auto has_made_room = make_room();
  TERNMQ_TRY(has_made_room);
  const std::uint64_t applied_before = applier_.applied();
  TERNMQ_TRY(applier_.apply_some());
  TERNMQ_TRY(answer_fetches());
  TERNMQ_TRY(applier_.sweep_some({.needs_room = needs_room(), .recounts = is_housekeeping_due}));
  TERNMQ_TRY(answer_some(other_queries_));
  if (applier_.is_commit_due(now)) {
    TERNMQ_TRY(applier_.commit());
  }
  TERNMQ_TRY(answer_fetches());
  if (applier_.is_checkpoint_due(now, engine_state_.is_full.load())) {
    TERNMQ_TRY(checkpoint());
  }
  if (backup_run_) {  // Pace the backup with the journal, which must be kept until it is complete.
    const std::uint64_t applied_pages = (applier_.applied() - applied_before) / block_bytes;
    TERNMQ_TRY(continue_backup(static_cast<int>(std::clamp<std::uint64_t>(applied_pages / pages_per_step, 1, 8))));
  } else if (is_backup_due(now) && applier_.is_between_frames()) {
    TERNMQ_TRY(begin_backup(now));
  }
  room_.count();
  publish_room();
  note_progress(now);
  if (now >= scrub_at_ && deps_.config.storage.scrub_bytes_per_s != 0) {
    TERNMQ_TRY(scrub(now));
  }
  const std::uint64_t unapplied = engine_state_.journal_end.load() - applier_.applied();
  if (unapplied < engine_state_.apply_threshold_bytes() && !last_fault_.empty()) {
    last_fault_.clear();
    if (engine_state_.database_fails.exchange(false)) {
      deps_.log.print(LogLevel::warning, "storage works again");
    }
  }
  return !awaiting_journal_.empty() || !short_fetches_.empty() || !fetches_.empty() || !other_queries_.empty() ||
         backup_run_ || *has_made_room || applier_.is_sweep_due(needs_room()) ||
         applier_.changed_at() > applier_.applied() || unapplied >= engine_state_.apply_threshold_bytes() / 2 ||
         (!is_shrinking_ && pages_to_vacuum() != 0);
}

Outcome<> Maintenance::reopen() {
  room_.refresh();
  if (!is_damaged_) {
    TERNMQ_TRY(applier_.open(false));
    is_damaged_ = applier_.lost_bytes() != 0;
  }
  if (is_damaged_) {
    TERNMQ_TRY(recovery_.repair());
    is_damaged_ = false;
  }
  refresh_room();
  return {};
}

void Maintenance::on_fault(const Fault& fault, RunTime now) {
  if (fault.cause == Cause::no_room && make_room_after_fault()) {
    reopen_at_ = now;
    return;
  }
  applier_.close();
  deps_.worker.stop();
  backup_run_.reset();
  end_sending(fault.text);
  const bool is_new_fault = std::exchange(last_fault_, fault.text) != fault.text;
  const bool is_new_damage = fault.cause == Cause::damaged && !std::exchange(is_damaged_, true);
  if (is_new_damage) {
    alarm_.raise("the database is damaged: " + fault.text);
  }
  const bool restarts = is_new_damage || fault.cause == Cause::worker || fault.cause == Cause::failed;
  if (restarts) {
    restarts_.remove_if([&](RunTime at) { return at + 1min < now; });
    restarts_.push_back(now);
  }
  if (restarts && restarts_.size() < restarts_per_minute_max) {
    if (!is_new_damage) {
      deps_.log.print(LogLevel::warning, "storage: {}; {}", fault.text,
                      fault.cause == Cause::worker ? "restarting it from its WAL" : "retrying");
    }
    reopen_at_ = now;
    return;
  }
  const bool is_disk_fault = fault.cause == Cause::failed || fault.cause == Cause::no_room;
  reopen_at_ = now + (is_disk_fault ? Duration{1s} : Duration{1min});
  if (!engine_state_.database_fails.exchange(true) || is_new_fault) {
    alarm_.log.print(LogLevel::error,
                     "storage is faulty: {}{}; requests that need the disk are refused, and all others are served",
                     fault.text, restarts ? ", for the fifth time in a minute" : "");
  }
}

// Short and long fetches each get their own time budget, so neither starves the other.
Outcome<> Maintenance::answer_fetches() {
  TERNMQ_TRY(answer_some(short_fetches_));
  return answer_some(fetches_);
}

Outcome<> Maintenance::answer_some(QueryQueue& query_queue) {
  RunTime now = deps_.host.now().run;
  take_ready_queries(applier_.read(), now);
  const RunTime end = now + answering_time;
  // Check the position again: a restarted worker falls back to its last commit.
  for (std::size_t left = query_queue.size(); left > 0 && now < end && query_queue.front()->position <= applier_.read();
       --left) {
    TERNMQ_TRY(answer_one(query_queue, now));
    now = deps_.host.now().run;
  }
  return {};
}

Outcome<> Maintenance::answer_one(QueryQueue& query_queue, RunTime now) {
  PendingQuery& asked = *query_queue.front();
  bool is_answered = true;
  if (const auto* const backup = std::get_if<query::Backup>(&asked.query.what)) {
    is_answered = backup->id != 0 || applier_.is_between_frames();
    TERNMQ_TRY(is_answered ? send_backup(*backup, asked.reply, now) : Outcome<>{});
  } else {
    TERNMQ_TRY(take(applier_.answer(asked.query, asked.reply), is_answered));
  }
  if (!is_answered) {
    query_queue.push_back(query_queue.pop_front());
    return {};
  }
  if (asked.reply.damaged_bytes != 0) {
    ++alarm_.count;
    warnings_.warn(now, [&] {
      return fmt::format("storage: a reader skipped {} of the telemetry log, which are damaged",
                         to_size_text(asked.reply.damaged_bytes));
    });
  }
  reply(query_queue.pop_front());
  return {};
}

void Maintenance::reply(std::unique_ptr<PendingQuery> asked) {
  asked->reply.token = asked->query.token;
  engine_state_.replies_of(asked->shard).send(std::make_unique<StoreReply>(std::move(asked->reply)));
  deps_.host.wake_shard(asked->shard);
}

Outcome<> Maintenance::update_manifest(const Manifest& wanted) {
  Manifest changed = wanted;
  const Outcome<> written = write_manifest(volume_, changed);
  manifest_.generation = changed.generation;
  manifest_ = written ? changed : manifest_;
  return written;
}

Outcome<> Maintenance::checkpoint(std::uint32_t vacuum_pages) {
  TERNMQ_TRY(applier_.checkpoint(vacuum_pages));
  has_trimmed_wal_ = false;
  room_.count();
  TERNMQ_TRY(release_journal());
  refresh_room();
  return {};
}

Outcome<bool> Maintenance::scrub(RunTime now) {
  Scrubber::Spans spans{};
  const auto span_of = [&](FileName file) -> Span& { return spans[static_cast<std::size_t>(file)]; };
  span_of(FileName::database) = {0, applier_.pages()};
  span_of(FileName::journal) = {manifest_.journal_begin, applier_.applied()};
  span_of(FileName::telemetry) = applier_.history.span();
  for (const Backup& backup : backups_) {
    span_of(backup.file) = {0, backup.head.pages};
  }
  const Scrubber::Step step = scrubber_.step(spans);
  const std::uint64_t rate = std::max(deps_.config.storage.scrub_bytes_per_s, 1U);
  scrub_at_ = now + (step.ended_round ? Duration{scrub_pause} : Duration{step.bytes * 1'000'000'000 / rate});
  if (!step.fault) {
    return step.ended_round;
  }
  if (step.tries_again) {
    scrub_at_ = now + scrub_retry_time;
    warnings_.warn(now, [&] { return fmt::format("storage: {}; the scrubber will try again", step.fault->text); });
    return false;
  }
  // Read errors alone do not justify replacing the database, unless a backup can do so without loss.
  const bool can_repair = !backups_.empty() && backups_.front().head.applied >= manifest_.journal_begin;
  if (step.fault->cause != Cause::damaged && step.file == FileName::database && !can_repair) {
    alarm_.raise("the scrubber cannot read the database: " + step.fault->text);
    return false;
  }
  if (step.file == FileName::database) {
    return fail(step.fault->text, Cause::damaged);
  }
  alarm_.raise("the scrubber found damage: " + step.fault->text);
  if (step.file != FileName::telemetry) {  // A new backup needs neither the old one nor the journal so far.
    std::erase_if(backups_, [&](const Backup& it) { return it.file == step.file; });
    wants_backup_ = true;
  }
  return false;
}

void Maintenance::check_everything() {
  Outcome<> sound = applier_.checkpoint();
  sound = sound ? applier_.database.verify() : sound;
  if (!sound) {
    alarm_.raise("the database is damaged: " + sound.error().text);
  }
  scrubber_.start_over();
  for (Outcome<bool> has_ended = false; !has_ended.value_or(false);) {
    if (has_ended = scrub({}); !has_ended) {
      alarm_.raise("the scrubber found damage: " + has_ended.error().text);
    }
  }
}

void Maintenance::close() {
  backup_run_.reset();
  end_sending("the broker is stopping");
  if (applier_.is_open()) {
    Outcome<> closed = applier_.apply_all();
    closed = closed ? checkpoint() : closed;
    if (!closed) {
      deps_.log.print(LogLevel::warning, "storage: {}; the next start replays the journal", closed.error().text);
    }
  }
  applier_.close();
  deps_.worker.stop();
}

}  // namespace ternmq::storage
