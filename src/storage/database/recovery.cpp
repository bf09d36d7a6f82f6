#include "storage/database/recovery.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ternmq::storage {
namespace {

using Cause = Fault::Cause;

std::unexpected<Fault> without_backup(const EngineDeps& deps, std::string_view damage) {
  return fail(
      fmt::format("{}, and it has no sound backup; to start empty and keep a copy of the damaged database, run: "
                  "ternmq-ctl disk restore --empty {}",
                  damage, deps.place),
      Cause::damaged);
}

}  // namespace

Outcome<Manifest> open_manifest(const EngineDeps& deps, Alarm& alarm) {
  Volume& volume = deps.volume;
  const auto found = volume.span(FileName::control).empty() ? FoundManifest{} : read_manifest(volume);
  TERNMQ_TRY(found);
  Manifest manifest = found->newest.value_or(Manifest{});
  if (manifest.stage == Stage::copying) {
    return fail("a migration or a restore into it was interrupted; run that command again");
  }
  if (found->newest) {
    if (found->has_bad_copy) {
      deps.log.print(LogLevel::warning,
                     "storage: one copy of the manifest (the file control) was bad, and is rewritten");
    }
    // Upgrade the version before any record of the new format is written.
    if (found->has_bad_copy || manifest.version != store_version) {
      TERNMQ_TRY(write_manifest(volume, manifest));
    } else {
      TERNMQ_TRY(volume.write_again(FileName::control, {0, 2 * block_bytes}));  // A copy may be only in a cache.
    }
    return manifest;
  }
  const auto backups = find_backups(volume);
  TERNMQ_TRY(backups);
  const auto is_empty = [&](FileName file) { return volume.span(file).empty(); };
  if (std::ranges::all_of(std::array{FileName::database, FileName::journal, FileName::backup_a}, is_empty)) {
    deps.host.fill_random({reinterpret_cast<std::uint8_t*>(&manifest.salt), sizeof(manifest.salt)});
  } else if (backups->empty()) {
    return without_backup(deps, "its manifest (the file control) is damaged");
  } else {
    alarm.raise("both copies of the manifest (the file control) are damaged; it is rebuilt from the backup");
    manifest.salt = backups->front().head.salt;
    manifest.stage = Stage::ready;
    manifest.journal_begin = std::max(volume.span(FileName::journal).begin, backups->back().head.applied);
    manifest.history_begin = volume.span(FileName::telemetry).begin;
  }
  TERNMQ_TRY(write_manifest(volume, manifest));
  return manifest;
}

Outcome<> Recovery::enter(Stage stage) const {
  Manifest changed = manifest;
  changed.stage = stage;
  const Outcome<> written = stage == manifest.stage ? Outcome<>{} : write_manifest(deps.volume, changed);
  manifest.generation = changed.generation;
  manifest.stage = written ? stage : manifest.stage;
  return written;
}

Outcome<StoredState> Recovery::load() const {
  TERNMQ_TRY(applier.apply_all());
  TERNMQ_TRY(applier.drop_staged_bodies());
  TERNMQ_TRY(applier.commit());
  return applier.database.load();
}

Outcome<std::string> Recovery::save_damaged() const {
  std::string where = "the damaged database is kept as the file damaged";
  if (manifest.stage != Stage::restoring) {
    if (const Outcome<> kept = save_damaged_database(deps.volume); !kept) {
      where = "the damaged database could not be kept: " + kept.error().text;
      TERNMQ_TRY(deps.volume.keep(FileName::damaged, {}));
    }
    TERNMQ_TRY(enter(Stage::restoring));
  }
  return where;
}

Outcome<> Recovery::restore(const Backup& backup) const {
  applier.close();
  TERNMQ_TRY(restore_backup(deps.volume, backup));
  TERNMQ_TRY(applier.open(false));
  TERNMQ_TRY(applier.apply_all());
  return applier.checkpoint();
}

void Recovery::report(const Backup& backup, std::string_view aside, bool knows_journal_end) const {
  const std::string made_at = to_iso_time(backup.head.made_at);
  std::string loss = "the journal had every change since, so nothing is lost";
  if (applier.lost_bytes() != 0) {
    loss =
        "the journal since then is incomplete, so sessions, subscriptions, queued and retained messages that "
        "changed after that time may be lost or stale";
  } else if (!knows_journal_end) {
    loss = "the journal's intact part was replayed, and any change after that is lost";
  }
  alarm.raise(fmt::format("restored the backup of {}; {}; {}", made_at, loss, aside));
}

Outcome<StoredState> Recovery::start() const {
  const bool knows_journal_end = manifest.generation > 1;  // False if the manifest has just been rebuilt.
  std::string damage = "its database was found damaged earlier";
  if (manifest.stage == Stage::fresh) {
    TERNMQ_TRY(applier.open(true));
    TERNMQ_TRY(applier.checkpoint());
    TERNMQ_TRY(enter(Stage::ready));
    return load();
  }
  if (manifest.stage == Stage::ready) {
    const Outcome<> opened = applier.open(false);
    auto state = opened ? load() : std::unexpected(opened.error());
    if (state && applier.lost_bytes() == 0) {
      return state;
    }
    if (state) {
      alarm.raise(fmt::format("the database lacks {} of the journal", to_size_text(applier.lost_bytes())));
    }
    if (state || state.error().cause != Cause::damaged) {
      return state;
    }
    damage = "its database is damaged: " + state.error().text;
    alarm.raise("the database is damaged: " + state.error().text);
  }
  const auto backups = find_backups(deps.volume);
  TERNMQ_TRY(backups);
  for (const Backup& backup : *backups) {
    // Verify the backup before anything is overwritten.
    Outcome<> restored = copy_pages({deps.volume, backup.file}, nullptr, {0, backup.head.pages});
    const auto aside = restored ? save_damaged() : std::string();
    TERNMQ_TRY(aside);
    restored = restored ? restore(backup) : restored;
    if (restored) {
      report(backup, *aside, knows_journal_end);
      TERNMQ_TRY(enter(Stage::ready));
      return load();
    }
    if (restored.error().cause != Cause::damaged) {
      return std::unexpected(restored.error());
    }
    alarm.raise("a backup is damaged too: " + restored.error().text);
  }
  return without_backup(deps, damage);
}

Outcome<> Recovery::repair() const {
  applier.close();
  TERNMQ_TRY(enter(std::max(manifest.stage, Stage::damaged)));
  const auto backups = find_backups(deps.volume);
  TERNMQ_TRY(backups);
  for (const Backup& backup : *backups) {
    if (backup.head.applied >= manifest.journal_begin &&
        copy_pages({deps.volume, backup.file}, nullptr, {0, backup.head.pages})) {
      const auto aside = save_damaged();
      TERNMQ_TRY(aside);
      TERNMQ_TRY(restore(backup));
      report(backup, *aside, true);
      return enter(Stage::ready);
    }
  }
  return fail(
      "the database is damaged, and no backup can replace it without loss; restart the broker to restore what can be "
      "recovered",
      Cause::damaged);
}

}  // namespace ternmq::storage
