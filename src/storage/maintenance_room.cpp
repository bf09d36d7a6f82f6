// How the maintenance task manages disk space: what is deleted to make room for sessions, queues and retained messages,
// and when those are refused.
#include "base/text.hpp"
#include "storage/maintenance.hpp"

namespace ternmq::storage {
namespace {

// Bounds what recovery has to replay.
constexpr std::uint64_t unapplied_bytes_max = 16 * mib;
constexpr std::uint64_t history_bytes_min = 2 * segment_bytes;
constexpr std::uint64_t released_history_bytes_max = 64 * segment_bytes;  // In one step.
constexpr std::uint32_t pages_per_segment = segment_bytes / block_bytes;

constexpr std::int64_t as_signed(std::uint64_t bytes) { return static_cast<std::int64_t>(bytes); }
constexpr std::uint64_t at_least_0(std::int64_t bytes) { return bytes > 0 ? static_cast<std::uint64_t>(bytes) : 0; }

}  // namespace

std::uint64_t Maintenance::settled_position() const {
  return std::min(manifest_.journal_reached, applier_.committed().readings_from);
}

std::uint64_t Maintenance::kept_journal_bytes() const {
  const Span journal = volume_.span(FileName::journal);
  return Span{journal.begin, std::min(journal.end, settled_position() / segment_bytes * segment_bytes)}.size();
}

Maintenance::Spare Maintenance::spare() const {
  using enum FileName;
  const protocol::Usage& usage = applier_.database.usage();
  const std::uint64_t kept = kept_journal_bytes();
  const std::uint64_t in_reserve = room_.size_of(wal) + room_.size_of(journal) -
                                   std::min(room_.size_of(journal), kept) +
                                   std::min(room_.size_of(preserved), room_.reserve_bytes() / 4);
  const std::int64_t for_database = as_signed(room_.usable_bytes()) - as_signed(room_.reserve_bytes()) -
                                    as_signed(room_.own_bytes() - in_reserve - room_.size_of(database));
  std::uint64_t expendable_bytes = kept + room_.size_of(backup_a) + room_.size_of(backup_b) + room_.size_of(preserved) -
                                   std::min(room_.size_of(preserved), room_.reserve_bytes() / 4);
  const std::uint64_t history = room_.size_of(telemetry);
  const bool is_stated = deps_.config.telemetry.retention_bytes != 0;
  expendable_bytes += history - std::min(history, is_stated ? history_bytes_max() : history_bytes_min);
  const std::int64_t with_free_pages = for_database - as_signed(usage.bytes() + usage.waiting_bytes);
  return {std::min(with_free_pages, for_database - as_signed(room_.size_of(database))), with_free_pages,
          with_free_pages + as_signed(expendable_bytes)};
}

std::int64_t Maintenance::margin_bytes() const {
  const std::uint64_t pending_state = engine_state_.pending_state_bytes.load();
  return as_signed(room_.reserve_bytes() / 4 + 2 * pending_state +
                   (RoomBudget::expansion_max - 2) * std::min(pending_state, engine_state_.unapplied_bytes_max.load()));
}

void Maintenance::refresh_room() {
  // Reserve enough to keep serving what is stored, should other programs fill the disk.
  const std::uint64_t stored = round_up(applier_.database.usage().bytes() + 1, mib);
  volume_.set_aside(std::min(room_.reserve_bytes() / 2, segment_bytes + 2 * stored));
  room_.refresh();
  publish_room();
}

void Maintenance::publish_room() {
  const Spare now = spare();
  const std::uint64_t reserve = room_.reserve_bytes();
  engine_state_.total_bytes.store(room_.room().total_bytes);
  engine_state_.free_bytes.store(room_.room().free_bytes);
  engine_state_.capacity_bytes.store(room_.capacity_bytes());
  engine_state_.alarms.store(alarm_.count);
  // This much may wait for the committer, and as much again for the maintenance task. Both must fit in the database at
  // worst-case expansion.
  const std::uint64_t window = at_least_0(now.with_free_pages) / (2 * (RoomBudget::expansion_max + 1));
  engine_state_.unapplied_bytes_max.store(
      std::clamp(window, std::max(reserve / 64, 4 * block_bytes), unapplied_bytes_max));
  engine_state_.pending_state_bytes_max.store((at_least_0(now.at_most) + reserve / 4) / 2);
  engine_state_.large_bytes_max.store(at_least_0(now.with_free_pages + as_signed(reserve / 2)) / 2);
  const bool was_full = engine_state_.is_full.load();
  const bool is_full = now.at_most < as_signed(was_full ? reserve / 32 : 0);
  engine_state_.is_full.store(is_full);
  if (is_full && !was_full) {
    const bool has_its_share = room_.is_bound_by_settings();
    deps_.log.print(
        LogLevel::error,
        "storage is full: it may use {} of the disk{}; messages that need the disk are refused until queues are "
        "fetched, sessions end, or the disk has more room",
        to_size_text(room_.capacity_bytes()), has_its_share ? ", by storage.disk_percent_max" : "");
  } else if (was_full && !is_full) {
    deps_.log.print(LogLevel::warning, "storage has room again: {}", to_size_text(at_least_0(now.at_most)));
  }
}

// Moving one page changes up to three. SQLite searches its freelist for each move, so a long list allows fewer moves.
std::uint32_t Maintenance::pages_to_vacuum() const {
  const protocol::Usage& usage = applier_.database.usage();
  const bool is_wanted = spare().on_disk < margin_bytes() || (usage.free_pages > usage.pages / 4 && !usage.must_sweep);
  if (!is_wanted || backup_run_ || sender_ || usage.free_pages < pages_per_segment / (is_shrinking_ ? 16 : 1)) {
    return 0;
  }
  const std::uint64_t movable = std::min<std::uint64_t>(pages_per_segment / 2, room_.slice_bytes() / (3 * block_bytes));
  const std::uint64_t searchable = std::max<std::uint64_t>((std::uint64_t{1} << 26) / usage.free_pages, 16);
  return static_cast<std::uint32_t>(std::min(movable, searchable));
}

Outcome<bool> Maintenance::make_room() {
  room_.count();
  const std::uint32_t pages = pages_to_vacuum();
  is_shrinking_ = pages != 0;
  if (is_shrinking_) {
    TERNMQ_TRY(checkpoint(pages));
  }
  // The database's free pages can hold new messages, but not the journal.
  const Spare now = spare();
  const std::uint64_t missing = std::max(at_least_0(margin_bytes() - now.with_free_pages),
                                         at_least_0(-now.on_disk - as_signed(room_.reserve_bytes() / 2)));
  const auto has_deleted = missing != 0 ? delete_expendable(missing) : false;
  TERNMQ_TRY(has_deleted);
  if (*has_deleted) {
    refresh_room();
  }
  return *has_deleted || is_shrinking_;
}

// Deletes one expendable thing per call, the least valuable first.
Outcome<bool> Maintenance::delete_expendable(std::uint64_t missing_bytes) {
  const FileName older = next_backup_file();
  const FileName newer = older == FileName::backup_a ? FileName::backup_b : FileName::backup_a;
  const std::uint64_t newer_from = backups_.empty() ? UINT64_MAX : backups_.front().head.applied;
  Outcome<bool> done = false;
  const auto or_else = [&](auto next) { done = done && !*done ? next() : done; };
  or_else([&] { return drop_backup(older); });
  or_else([&] { return release_journal_before(std::min(newer_from, settled_position())); });
  or_else([&] { return shorten_history(missing_bytes, room_.capacity_bytes() / 4); });
  or_else([&] { return release_journal_before(settled_position()); });
  or_else([&] { return drop_backup(newer); });
  or_else([&] { return shorten_history(missing_bytes, 0); });
  const bool sender_holds_room = sender_ && (room_.size_of(FileName::preserved) > room_.reserve_bytes() / 4 ||
                                             (sender_->history_needed_from() != UINT64_MAX &&
                                              spare().at_most - spare().with_free_pages >= as_signed(segment_bytes)));
  // A streamed backup is aborted only once the store is using its reserve.
  if (done && !*done && sender_holds_room && spare().with_free_pages < 0 &&
      engine_state_.pending_state_bytes.load() != 0) {
    end_sending("the disk has no room to keep what has changed since it began");
    return true;
  }
  return done;
}

bool Maintenance::make_room_after_fault() {
  // Keep the backups and the journal if they are needed to repair the database.
  const bool may_delete = !is_damaged_ && manifest_.stage == Stage::ready;
  // With no space for a checkpoint, a durable WAL is enough to release the journal.
  if (may_delete && applier_.is_open() && applier_.committed().readings_from > manifest_.journal_reached &&
      applier_.database.flush_wal()) {
    Manifest wanted = manifest_;
    wanted.journal_reached = applier_.committed().readings_from;
    std::ignore = update_manifest(wanted);
  }
  applier_.close();
  deps_.worker.stop();
  backup_run_.reset();
  end_sending("the disk is full");
  // Trimming counts as progress only once: after that it only frees what the last attempt wrote.
  const std::uint64_t wal_bytes = volume_.span(FileName::wal).size();
  bool has_made_room =
      trim_wal(volume_) && volume_.span(FileName::wal).size() < wal_bytes && !std::exchange(has_trimmed_wal_, true);
  room_.refresh();
  has_made_room = has_made_room || (may_delete && delete_expendable(room_.reserve_bytes() / 4).value_or(false));
  room_.refresh();
  return has_made_room;
}

Outcome<bool> Maintenance::drop_backup(FileName file) {
  if (volume_.span(file).empty()) {
    return false;
  }
  if (backup_run_ && backup_run_->backup().file == file) {
    backup_run_.reset();
  }
  std::erase_if(backups_, [&](const Backup& it) { return it.file == file; });
  backup_not_before_ = deps_.host.now().run + std::chrono::minutes{1};
  deps_.log.print(LogLevel::warning, "storage: disk space is low, so the file {} is deleted", name_of(file));
  std::ignore = invalidate_backup(volume_, file);  // A power cut can undo part of the deletion.
  TERNMQ_TRY(volume_.keep(file, {}));
  return true;
}

std::uint64_t Maintenance::history_bytes_max() const {
  const std::uint64_t stated = deps_.config.telemetry.retention_bytes;
  return std::max(stated != 0 ? stated : room_.capacity_bytes() / 2, history_bytes_min);
}

// Never shortens the log if telemetry.retention_bytes is set.
Outcome<bool> Maintenance::shorten_history(std::uint64_t missing_bytes, std::uint64_t bytes_min) {
  const std::uint64_t size = applier_.history.span().size();
  if (deps_.config.telemetry.retention_bytes != 0) {
    return false;
  }
  auto done = expire_history(std::max({size - std::min(size, missing_bytes), bytes_min, history_bytes_min}));
  if (const RunTime now = deps_.host.now().run; done.value_or(false) && now >= history_warning_at_) {
    history_warning_at_ = now + std::chrono::hours{1};
    deps_.log.print(LogLevel::warning,
                    "storage: disk space is low, so the telemetry log drops its oldest readings; it has {}",
                    to_size_text(applier_.history.span().size()));
  }
  return done;
}

Outcome<bool> Maintenance::expire_history(std::uint64_t bytes_max) {
  const StoredTime now = deps_.host.now().stored();
  const StoredTime retention_us = StoredTime{deps_.config.telemetry.retention_s} * 1'000'000;
  const auto retained = applier_.history.find_retained_begin(now - std::min(now, retention_us), bytes_max);
  TERNMQ_TRY(retained);
  const std::uint64_t begin = applier_.history.span().begin;
  Manifest wanted = manifest_;
  wanted.history_begin =
      std::min({*retained, begin + released_history_bytes_max, sender_ ? sender_->history_needed_from() : UINT64_MAX});
  if (wanted.history_begin <= begin) {
    return false;
  }
  TERNMQ_TRY(update_manifest(wanted));
  TERNMQ_TRY(applier_.history.release_before(wanted.history_begin));
  return true;
}

// Keeping the journal since a backup is what lets a restore lose nothing.
std::uint64_t Maintenance::kept_journal_bytes_max() const {
  const std::uint64_t room = at_least_0(spare().on_disk + as_signed(kept_journal_bytes()) - margin_bytes());
  return std::min(4 * (64 * mib + std::uint64_t{applier_.pages()} * block_bytes), room / 2);
}

Outcome<> Maintenance::release_journal() {
  Manifest wanted = manifest_;
  wanted.journal_reached = applier_.checkpointed().applied;
  wanted.history_reached = applier_.history.span().end;
  std::uint64_t begin = applier_.checkpointed().readings_from;
  const std::uint64_t kept_max = std::max(segment_bytes, kept_journal_bytes_max());
  const auto keep_for = [&](const BackupHead& head) {
    if (head.applied >= manifest_.journal_begin && wanted.journal_reached - head.applied <= kept_max) {
      begin = std::min(begin, head.applied);
    }
  };
  for (const Backup& backup : backups_) {
    keep_for(backup.head);
  }
  if (backup_run_) {
    keep_for(backup_run_->backup().head);
  }
  wanted.journal_begin = std::max(manifest_.journal_begin, begin);
  if (wanted.journal_begin != manifest_.journal_begin || wanted.journal_reached != manifest_.journal_reached) {
    TERNMQ_TRY(update_manifest(wanted));
  }
  return volume_.keep(FileName::journal, {manifest_.journal_begin, UINT64_MAX});
}

Outcome<bool> Maintenance::release_journal_before(std::uint64_t position) {
  const Span journal = volume_.span(FileName::journal);
  if (journal.empty() || position < journal.begin + segment_bytes) {
    return false;
  }
  Manifest wanted = manifest_;
  wanted.journal_begin = std::max(manifest_.journal_begin, position);
  TERNMQ_TRY(update_manifest(wanted));
  TERNMQ_TRY(volume_.keep(FileName::journal, {manifest_.journal_begin, UINT64_MAX}));
  return true;
}

}  // namespace ternmq::storage
