#include "storage/transfer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "storage/journal/telemetry_log.hpp"

namespace ternmq::storage {
namespace {

using enum FileName;

constexpr std::array moved_files{database, wal, backup_a, backup_b, journal, telemetry};

Outcome<Manifest> read_valid_manifest(Volume& volume) {
  const auto found = read_manifest(volume);
  TERNMQ_TRY(found);
  if (!found->newest || found->newest->stage == Stage::copying) {
    return fail("it has no valid manifest (the file control); ternmq-ctl disk check says more");
  }
  return *found->newest;
}

// Rounds the logs to whole segments, so that no stale data remains in the target's.
Span live_span(Volume& volume, FileName file, const Manifest& record) {
  const Span span = volume.span(file);
  const bool is_log = file == journal || file == telemetry;
  const std::uint64_t begin = file == journal ? record.journal_begin : record.history_begin;
  return is_log ? Span{std::max(span.begin, begin) / segment_bytes * segment_bytes, round_up(span.end, segment_bytes)}
                : span;
}

Outcome<> copy_file(Volume& from, Volume& to, FileName file, Span span) {
  std::vector<std::uint8_t> bytes;
  std::vector<std::uint32_t> crcs;
  for (std::uint64_t at = span.begin; at < span.end; at += bytes.size()) {
    bytes.resize(std::min<std::uint64_t>(mib, span.end - at));
    TERNMQ_TRY(from.read(file, at, bytes));
    TERNMQ_TRY(to.write(file, at, bytes));
    crcs.push_back(crc_of(bytes));
  }
  TERNMQ_TRY(to.flush(file));
  for (std::uint64_t at = span.begin; at < span.end; at += bytes.size()) {
    bytes.resize(std::min<std::uint64_t>(mib, span.end - at));
    TERNMQ_TRY(to.read(file, at, bytes));
    if (crc_of(bytes) != crcs[(at - span.begin) / mib]) {
      return fail(fmt::format("the copy of the file {} does not read back as it was written", name_of(file)));
    }
  }
  return {};
}

// Marks the volume as being copied into, so that it cannot be opened. Its journal restarts after every position that
// was ever used.
Outcome<Manifest> begin_replacing(Volume& volume, std::uint64_t salt, std::uint64_t journal_past) {
  const auto found = read_manifest(volume);
  TERNMQ_TRY(found);
  Manifest record = found->newest.value_or(Manifest{.salt = salt});
  if (!found->newest) {  // Without the old salt the telemetry log cannot be read.
    record.history_begin = round_up(volume.span(telemetry).end, segment_bytes);
  }
  if (record.stage != Stage::copying && !volume.span(database).empty()) {
    TERNMQ_TRY(save_damaged_database(volume));
  }
  if (record.stage != Stage::copying) {
    TelemetryLog log({volume, telemetry, record.salt});
    TERNMQ_TRY(log.open({record.history_begin, record.history_reached}));
    record.history_reached = log.span().end;
  }
  const std::uint64_t past = std::max({volume.span(journal).end, record.journal_reached, journal_past});
  record.journal_begin = record.journal_reached = round_up(past + 1, segment_bytes);
  record.stage = Stage::copying;
  TERNMQ_TRY(write_manifest(volume, record));
  TERNMQ_TRY(invalidate_backup(volume, backup_a));
  TERNMQ_TRY(invalidate_backup(volume, backup_b));
  TERNMQ_TRY(volume.keep(journal, {}));
  // An interrupted restore may have written past the log's end.
  TERNMQ_TRY(volume.keep(telemetry, {record.history_begin, record.history_reached}));
  return record;
}

// Makes these pages the target's only backup.
Outcome<> import_pages(Pages from, BackupHead head, Volume& to) {
  const Pages target{to, backup_a};
  head.serial = 1;
  head.history_begin = head.history_end = 0;
  TERNMQ_TRY(copy_pages(from, &target, {0, head.pages}));
  TERNMQ_TRY(to.flush(backup_a));
  return to.write_and_flush(backup_a, 0, to_block(head));
}

// It leaves out what is damaged, as any reader does.
Outcome<> copy_readings(FrameFile from, Span span, StoredTime earliest, TelemetryLog& to) {
  FrameReader reader(from);
  Buffer readings;
  for (std::uint64_t at = span.begin; at < span.end;) {
    const auto frame = reader.find(at, std::min(span.end, from.volume.span(from.name).end));
    TERNMQ_TRY(frame);
    if (!*frame) {
      break;
    }
    at = (*frame)->head.next;
    readings.drop_back(readings.size());
    Bytes rest = (*frame)->readings;
    while (const auto raw = record::take(rest)) {
      record::append_telemetry_if(readings, *raw,
                                  [&](StoredTime time, std::string_view /*topic*/) { return time >= earliest; });
    }
    TERNMQ_TRY(to.add({.readings = readings.bytes()}, Duration::max()));
  }
  return {};
}

// The new log is written after the old one, which stays in effect until the caller writes the manifest.
Outcome<> import_history(Volume& backup, const BackupHead& head, Volume& volume, Manifest& record) {
  const FrameFile own{volume, telemetry, record.salt};
  TelemetryLog old(own);
  TERNMQ_TRY(old.open({record.history_begin, record.history_reached}));
  for (;;) {  // First free the segments that the backup replaces.
    TERNMQ_TRY(take(old.find_retained_begin(head.made_at + 1, UINT64_MAX), record.history_begin));
    if (record.history_begin == old.span().begin) {
      break;
    }
    TERNMQ_TRY(write_manifest(volume, record));
    TERNMQ_TRY(old.release_before(record.history_begin));
  }
  const std::uint64_t begin = round_up(old.span().end, segment_bytes);
  TelemetryLog log(own);
  TERNMQ_TRY(log.open({begin, begin}));
  TERNMQ_TRY(copy_readings({backup, telemetry, head.salt}, {head.history_begin, head.history_end}, 0, log));
  TERNMQ_TRY(copy_readings(own, old.span(), head.made_at + 1, log));
  TERNMQ_TRY(log.write_pending());
  record.history_begin = begin;
  record.history_reached = log.span().end;
  return {};
}

}  // namespace

Outcome<bool> holds_store(Volume& volume) {
  const auto found = read_manifest(volume);
  TERNMQ_TRY(found);
  return (!found->newest || found->newest->stage != Stage::copying) &&
         !std::ranges::all_of(moved_files, [&](FileName file) { return volume.span(file).empty(); });
}

Outcome<std::uint64_t> measure_migration(Volume& from) {
  const auto record = read_valid_manifest(from);
  TERNMQ_TRY(record);
  std::uint64_t bytes = segment_bytes;
  for (const FileName file : moved_files) {
    bytes += round_up(live_span(from, file, *record).size(), segment_bytes);
  }
  return bytes;
}

Outcome<> migrate(Volume& from, Volume& to) {
  auto record = read_valid_manifest(from);
  TERNMQ_TRY(record);
  const auto found = read_manifest(to);
  TERNMQ_TRY(found);
  Manifest copying{.generation = std::max<std::uint64_t>(found->newest ? found->newest->generation : 0, 1),
                   .stage = Stage::copying};
  TERNMQ_TRY(write_manifest(to, copying));
  for (const FileName file : moved_files) {
    TERNMQ_TRY(to.keep(file, {}));
  }
  for (const FileName file : moved_files) {
    const Span span = live_span(from, file, *record);
    if (span.empty() && (file == backup_a || file == backup_b)) {
      TERNMQ_TRY(invalidate_backup(to, file));
    }
    TERNMQ_TRY(copy_file(from, to, file, span));
  }
  record->generation = copying.generation;
  return write_manifest(to, *record);
}

Outcome<> prepare_restore(Volume& volume) {
  auto found = read_manifest(volume);
  TERNMQ_TRY(found);
  const auto backups = find_backups(volume);
  TERNMQ_TRY(backups);
  if (backups->empty()) {
    return fail("it has no backup of its own; name one with --from, or start with no data with --empty");
  }
  if (!found->newest || found->newest->stage != Stage::ready) {
    return {};
  }
  found->newest->stage = Stage::damaged;
  return write_manifest(volume, *found->newest);
}

Outcome<> prepare_restore_from(Volume& backup, Volume& volume, std::uint64_t salt) {
  const auto backups = find_backups(backup);
  TERNMQ_TRY(backups);
  if (backups->empty()) {
    return fail("the path given with --from holds no backup");
  }
  const Pages pages{backup, backups->front().file};
  BackupHead head = backups->front().head;
  TERNMQ_TRY(copy_pages(pages, nullptr, {0, head.pages}));
  auto record = begin_replacing(volume, salt, head.applied);
  TERNMQ_TRY(record);
  if (head.history_begin < head.history_end) {
    TERNMQ_TRY(import_history(backup, head, volume, *record));
  }
  head.salt = record->salt;
  TERNMQ_TRY(import_pages(pages, head, volume));
  record->stage = Stage::restoring;
  TERNMQ_TRY(write_manifest(volume, *record));
  return volume.keep(telemetry, {record->history_begin, record->history_reached});
}

Outcome<> prepare_fresh_start(Volume& volume, std::uint64_t salt) {
  auto record = begin_replacing(volume, salt, 0);
  TERNMQ_TRY(record);
  record->stage = Stage::fresh;
  return write_manifest(volume, *record);
}

}  // namespace ternmq::storage
