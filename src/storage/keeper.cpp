#include "storage/keeper.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ternmq::storage {
namespace {

using namespace std::chrono_literals;
using Cause = Fault::Cause;

constexpr std::size_t restarts_per_minute_max = 5;
constexpr std::uint64_t plenty_bytes = 64 * mib;
// A start has to apply all of this.
constexpr std::uint64_t unapplied_bytes_max = 16 * mib;
// A small store is not read over and over.
constexpr auto scrub_rest = 10min;

}  // namespace

Keeper::Keeper(const Surroundings& surroundings, Board& board, const Control& control, Alarm& alarm)
    : surroundings_(surroundings), board_(board), control_(control), alarm_(alarm) {}

Outcome<StoredState> Keeper::start() {
  look_at_room();
  auto state = recovery_.start();
  const auto backups = state ? find_backups(surroundings_.volume) : std::unexpected(state.error());
  TERNMQ_TRY(backups);
  backups_ = *backups;
  const Now now = surroundings_.host.now();
  if (!backups_.empty()) {
    const StoredTime age_us = now.stored() - std::min(now.stored(), backups_.front().head.made_at);
    const std::chrono::seconds interval{surroundings_.config.storage.backup_interval_s};
    backup_at_ = now.run + interval - std::min(interval, std::chrono::seconds{age_us / 1'000'000});
  }
  scrub_at_ = now.run + 10s;
  return state;
}

RunTime Keeper::step() {
  const RunTime now = surroundings_.host.now().run;
  while (auto asked = board_.queries.take()) {
    asked_.push_back(std::move(asked));
  }
  if (replica_.is_open() || now >= reopen_at_) {
    const Outcome<bool> has_more = work(now);
    if (!has_more) {
      on_fault(has_more.error(), now);
    } else if (*has_more) {
      return now;
    }
  }
  if (replica_.is_open()) {
    return surroundings_.config.storage.scrub_bytes_per_s != 0 ? std::min(tidy_at_, scrub_at_) : tidy_at_;
  }
  while (reopen_at_ > now && !asked_.empty()) {
    reply(*asked_.pop_front(), std::make_unique<StoreReply>(StoreReply{.failed = true}));
  }
  return reopen_at_;
}

Outcome<bool> Keeper::work(RunTime now) {
  if (!replica_.is_open()) {
    TERNMQ_TRY(reopen());
  }
  // The WAL cannot be emptied during a backup, so the longer it has grown, the more the backup goes first.
  const std::uint64_t backup_share = backup_run_ ? replica_.database.wal_bytes() / (2 * mib) : 0;
  if (++steps_since_applying_ > backup_share) {
    steps_since_applying_ = 0;
    TERNMQ_TRY(replica_.apply_some());
  }
  TERNMQ_TRY(answer_one());
  if (backup_run_) {
    TERNMQ_TRY(continue_backup());
  } else if (is_backup_due(now)) {
    TERNMQ_TRY(begin_backup(now));
  } else if (replica_.is_checkpoint_due(now, board_.is_full.load())) {
    TERNMQ_TRY(checkpoint());
  }
  if (replica_.is_commit_due(now)) {
    TERNMQ_TRY(replica_.commit());
  }
  if (now >= tidy_at_) {
    tidy_at_ = now + 1s;
    TERNMQ_TRY(expire_history());
    look_at_room();
  }
  if (now >= scrub_at_ && surroundings_.config.storage.scrub_bytes_per_s != 0) {
    TERNMQ_TRY(scrub(now));
  }
  const std::uint64_t unapplied = board_.journal_end.load() - replica_.applied();
  if (unapplied < Board::worth_applying_bytes && !last_fault_.empty()) {
    last_fault_.clear();
    if (board_.keeper_fails.exchange(false)) {
      surroundings_.log.print(LogLevel::warning, "storage works again");
    }
  }
  return !asked_.empty() || backup_run_ || unapplied >= Board::worth_applying_bytes / 2;
}

Outcome<> Keeper::reopen() {
  look_at_room();
  if (!is_damaged_) {
    TERNMQ_TRY(replica_.open(false));
    is_damaged_ = replica_.lost_bytes() != 0;
  }
  if (is_damaged_) {
    TERNMQ_TRY(recovery_.mend());
    is_damaged_ = false;
  }
  return {};
}

void Keeper::on_fault(const Fault& fault, RunTime now) {
  replica_.close();
  surroundings_.worker.stop();
  backup_run_.reset();
  const bool is_news = std::exchange(last_fault_, fault.text) != fault.text;
  const bool is_new_damage = fault.cause == Cause::damaged && !std::exchange(is_damaged_, true);
  if (is_new_damage) {
    alarm_.raise("the database is damaged: " + fault.text);
  }
  const bool restarts = is_new_damage || fault.cause == Cause::worker;
  if (restarts) {
    restarts_.remove_if([&](RunTime at) { return at + 1min < now; });
    restarts_.push_back(now);
  }
  if (restarts && restarts_.size() < restarts_per_minute_max) {
    if (!is_new_damage) {
      surroundings_.log.print(LogLevel::warning, "storage: {}; it is started again from its WAL", fault.text);
    }
    reopen_at_ = now;
    return;
  }
  const bool is_disks = fault.cause == Cause::failed || fault.cause == Cause::no_room;
  reopen_at_ = now + (is_disks ? Duration{1s} : Duration{1min});
  if (!board_.keeper_fails.exchange(true) || is_news) {
    alarm_.log.print(LogLevel::error, "storage is faulty: {}{}; what needs the disk is refused, and all else goes on",
                     fault.text, restarts ? ", for the fifth time in a minute" : "");
  }
}

Outcome<> Keeper::answer_one() {
  if (asked_.empty() || asked_.front()->position > replica_.read()) {
    return {};
  }
  auto answer = std::make_unique<StoreReply>();
  TERNMQ_TRY(replica_.answer(asked_.front()->query, *answer));
  if (answer->damaged_bytes != 0) {
    ++alarm_.count;
    warnings_.warn(surroundings_.host.now().run, [&] {
      return fmt::format("storage: a reader skipped {} of the telemetry log, which are damaged",
                         to_size_text(answer->damaged_bytes));
    });
  }
  reply(*asked_.pop_front(), std::move(answer));
  return {};
}

void Keeper::reply(const Asked& asked, std::unique_ptr<StoreReply> reply) {
  reply->token = asked.query.token;
  board_.shards[asked.shard].replies.send(std::move(reply));
  surroundings_.host.wake_shard(asked.shard);
}

Outcome<> Keeper::change_control(const Control& wanted) {
  Control changed = wanted;
  const Outcome<> written = write_control(surroundings_.volume, changed);
  control_.generation = changed.generation;
  control_ = written ? changed : control_;
  return written;
}

Outcome<> Keeper::checkpoint() {
  TERNMQ_TRY(replica_.checkpoint());
  TERNMQ_TRY(release_journal());
  look_at_room();
  return {};
}

std::uint64_t Keeper::reserve_bytes() const { return std::min(plenty_bytes, room_.total_bytes / 4); }

// Keeping the journal since a backup is what lets a restore lose nothing.
std::uint64_t Keeper::kept_journal_bytes_max() const {
  const std::uint64_t own = surroundings_.volume.span(FileName::journal).size();
  const std::uint64_t spare = room_.free_bytes + own - std::min(room_.free_bytes + own, 2 * reserve_bytes());
  return std::min(4 * (plenty_bytes + std::uint64_t{replica_.pages()} * block_bytes), spare / 2);
}

Outcome<> Keeper::release_journal() {
  Control wanted = control_;
  wanted.journal_reached = replica_.checkpointed().applied;
  wanted.history_reached = replica_.history.span().end;
  std::uint64_t begin = replica_.checkpointed().readings_from;
  for (const Backup& backup : backups_) {
    if (backup.head.applied >= control_.journal_begin &&
        wanted.journal_reached - backup.head.applied <= std::max(segment_bytes, kept_journal_bytes_max())) {
      begin = std::min(begin, backup.head.applied);
    }
  }
  wanted.journal_begin = std::max(control_.journal_begin, begin);
  if (wanted.journal_begin != control_.journal_begin || wanted.journal_reached != control_.journal_reached) {
    TERNMQ_TRY(change_control(wanted));
  }
  return surroundings_.volume.keep(FileName::journal, {control_.journal_begin, UINT64_MAX});
}

Outcome<> Keeper::expire_history() {
  const config::Telemetry& settings = surroundings_.config.telemetry;
  const StoredTime now = surroundings_.host.now().stored();
  const std::uint64_t bytes_max = settings.retention_bytes != 0 ? settings.retention_bytes : room_.total_bytes / 2;
  const auto begin = replica_.history.find_retained_begin(
      now - std::min(now, StoredTime{settings.retention_s} * 1'000'000), std::max(bytes_max, 2 * segment_bytes));
  TERNMQ_TRY(begin);
  if (*begin == replica_.history.span().begin) {
    return {};
  }
  Control wanted = control_;
  wanted.history_begin = *begin;
  TERNMQ_TRY(change_control(wanted));
  return replica_.history.release_before(*begin);
}

void Keeper::look_at_room() {
  room_ = surroundings_.volume.room();
  board_.total_bytes.store(room_.total_bytes);
  board_.free_bytes.store(room_.free_bytes);
  std::uint64_t own_bytes = 0;
  for (std::size_t file = 0; file < file_names.size(); ++file) {
    own_bytes += surroundings_.volume.span(static_cast<FileName>(file)).size();
  }
  board_.capacity_bytes.store(std::min(room_.total_bytes, own_bytes + room_.free_bytes));
  board_.alarms.store(alarm_.count);
  board_.unapplied_bytes_max.store(std::max(segment_bytes, std::min(unapplied_bytes_max, room_.free_bytes / 4)));
  const bool was_full = board_.is_full.load();
  const bool is_full = room_.free_bytes < reserve_bytes() + (was_full ? segment_bytes : 0);
  board_.is_full.store(is_full);
  if (is_full && !was_full) {
    surroundings_.log.print(LogLevel::error,
                            "storage is full: {} are left; messages that need the disk are refused until there is room",
                            to_size_text(room_.free_bytes));
  } else if (was_full && !is_full) {
    surroundings_.log.print(LogLevel::warning, "storage has room again: {}", to_size_text(room_.free_bytes));
  }
}

bool Keeper::is_backup_due(RunTime now) const {
  if (surroundings_.config.storage.backup_interval_s == 0 || now < backup_not_before_) {
    return false;
  }
  if (wants_backup_ || backups_.empty() || backups_.front().head.applied < control_.journal_begin) {
    return true;
  }
  const std::uint64_t since = backups_.front().head.applied;
  return (now >= backup_at_ && replica_.changed_at() > since) ||
         replica_.applied() - since > std::max(segment_bytes, kept_journal_bytes_max() / 3);
}

Outcome<> Keeper::begin_backup(RunTime now) {
  TERNMQ_TRY(checkpoint());
  const bool a_is_newest = !backups_.empty() && backups_.front().file == FileName::backup_a;
  const Backup backup{a_is_newest ? FileName::backup_b : FileName::backup_a,
                      {.serial = backups_.empty() ? 1 : backups_.front().head.serial + 1,
                       .salt = control_.salt,
                       .applied = replica_.checkpointed().applied,
                       .made_at = surroundings_.host.now().stored(),
                       .pages = replica_.pages()}};
  const std::uint64_t bytes = std::uint64_t{backup.head.pages} * block_bytes;
  if (bytes + reserve_bytes() + 2 * segment_bytes > room_.free_bytes + surroundings_.volume.span(backup.file).size()) {
    surroundings_.log.print(LogLevel::warning, "storage: there is no room for a backup of {}", to_size_text(bytes));
    backup_not_before_ = now + 1min;
    return {};
  }
  backups_.resize(std::min<std::size_t>(backups_.size(), 1));
  backup_run_.emplace(surroundings_.volume, backup);
  longest_backup_step_ = {};
  return {};
}

Outcome<> Keeper::continue_backup() {
  const RunTime start = surroundings_.host.now().run;
  const auto is_whole = backup_run_->step();
  TERNMQ_TRY(is_whole);
  longest_backup_step_ = std::max(longest_backup_step_, surroundings_.host.now().run - start);
  if (*is_whole) {
    const Backup backup = backup_run_->backup();
    backup_run_.reset();
    wants_backup_ = false;
    backups_.insert(backups_.begin(), backup);
    backup_at_ = start + std::chrono::seconds{surroundings_.config.storage.backup_interval_s};
    surroundings_.log.print(LogLevel::info, "storage: made a backup of {}; its longest step took {} us",
                            to_size_text(std::uint64_t{backup.head.pages} * block_bytes), longest_backup_step_ / 1us);
  }
  return {};
}

Outcome<bool> Keeper::scrub(RunTime now) {
  Scrubber::Spans spans{};
  const auto span_of = [&](FileName file) -> Span& { return spans[static_cast<std::size_t>(file)]; };
  span_of(FileName::database) = {0, replica_.pages()};
  span_of(FileName::journal) = {control_.journal_begin, replica_.applied()};
  span_of(FileName::telemetry) = replica_.history.span();
  for (const Backup& backup : backups_) {
    span_of(backup.file) = {0, backup.head.pages};
  }
  const Scrubber::Step step = scrubber_.step(spans);
  const std::uint64_t rate = std::max(surroundings_.config.storage.scrub_bytes_per_s, 1U);
  scrub_at_ = now + (step.ended_round ? Duration{scrub_rest} : Duration{step.bytes * 1'000'000'000 / rate});
  if (!step.fault) {
    return step.ended_round;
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

void Keeper::check_everything() {
  Outcome<> sound = replica_.checkpoint();
  sound = sound ? replica_.database.verify() : sound;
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

void Keeper::close() {
  if (replica_.is_open()) {
    Outcome<> closed = replica_.apply_all();
    closed = closed ? checkpoint() : closed;
    if (!closed) {
      surroundings_.log.print(LogLevel::warning, "storage: {}; the next start replays the journal",
                              closed.error().text);
    }
  }
  replica_.close();
  surroundings_.worker.stop();
}

}  // namespace ternmq::storage
