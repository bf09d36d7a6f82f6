#include "storage/transfer.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace ternmq::storage {
namespace {

using enum FileName;

constexpr std::array moved_files{database, wal, backup_a, backup_b, journal, telemetry};

Outcome<Control> sound_control(Volume& volume) {
  const auto found = read_control(volume);
  TERNMQ_TRY(found);
  if (!found->newest || found->newest->stage == Stage::copying) {
    return fail("it has no sound control record; ternmq-ctl disk check says more");
  }
  return *found->newest;
}

// Whole segments, so that nothing from the target's past stays in them.
Span live_span(Volume& volume, FileName file, const Control& record) {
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

// Leaves the volume refusing to open, with a journal that starts after all that it ever had.
Outcome<Control> begin_replacing(Volume& volume, std::uint64_t salt, std::uint64_t journal_past) {
  const auto found = read_control(volume);
  TERNMQ_TRY(found);
  Control record = found->newest.value_or(Control{.salt = salt});
  if (!found->newest) {  // Without the old salt the telemetry log cannot be read.
    record.history_begin = round_up(volume.span(telemetry).end, segment_bytes);
  }
  if (record.stage != Stage::copying && !volume.span(database).empty()) {
    TERNMQ_TRY(put_database_aside(volume));
  }
  const std::uint64_t past = std::max({volume.span(journal).end, record.journal_reached, journal_past});
  record.journal_begin = record.journal_reached = round_up(past + 1, segment_bytes);
  record.stage = Stage::copying;
  TERNMQ_TRY(write_control(volume, record));
  TERNMQ_TRY(void_backup(volume, backup_a));
  TERNMQ_TRY(void_backup(volume, backup_b));
  TERNMQ_TRY(volume.keep(journal, {}));
  return record;
}

}  // namespace

Outcome<bool> holds_store(Volume& volume) {
  const auto found = read_control(volume);
  TERNMQ_TRY(found);
  return (!found->newest || found->newest->stage != Stage::copying) &&
         !std::ranges::all_of(moved_files, [&](FileName file) { return volume.span(file).empty(); });
}

Outcome<std::uint64_t> measure_migration(Volume& from) {
  const auto record = sound_control(from);
  TERNMQ_TRY(record);
  std::uint64_t bytes = segment_bytes;
  for (const FileName file : moved_files) {
    bytes += round_up(live_span(from, file, *record).size(), segment_bytes);
  }
  return bytes;
}

Outcome<> migrate(Volume& from, Volume& to) {
  auto record = sound_control(from);
  TERNMQ_TRY(record);
  const auto found = read_control(to);
  TERNMQ_TRY(found);
  Control copying{.generation = std::max<std::uint64_t>(found->newest ? found->newest->generation : 0, 1),
                  .stage = Stage::copying};
  TERNMQ_TRY(write_control(to, copying));
  for (const FileName file : moved_files) {
    TERNMQ_TRY(to.keep(file, {}));
  }
  for (const FileName file : moved_files) {
    const Span span = live_span(from, file, *record);
    if (span.empty() && (file == backup_a || file == backup_b)) {
      TERNMQ_TRY(void_backup(to, file));
    }
    TERNMQ_TRY(copy_file(from, to, file, span));
  }
  record->generation = copying.generation;
  return write_control(to, *record);
}

Outcome<> export_backup(Pages from, BackupHead head, Volume& to) {
  const Pages target{to, backup_a};
  head.serial = 1;
  TERNMQ_TRY(copy_pages(from, &target, {0, head.pages}));
  TERNMQ_TRY(to.flush(backup_a));
  return to.write_and_flush(backup_a, 0, to_block(head));
}

Outcome<> order_restore(Volume& volume) {
  auto found = read_control(volume);
  TERNMQ_TRY(found);
  const auto backups = find_backups(volume);
  TERNMQ_TRY(backups);
  if (backups->empty()) {
    return fail("it has no backup of its own; --from names another, and --empty starts afresh");
  }
  if (!found->newest || found->newest->stage != Stage::ready) {
    return {};
  }
  found->newest->stage = Stage::damaged;
  return write_control(volume, *found->newest);
}

Outcome<> order_restore_from(Volume& backup, Volume& volume, std::uint64_t salt) {
  const auto backups = find_backups(backup);
  TERNMQ_TRY(backups);
  if (backups->empty()) {
    return fail("what --from names holds no backup");
  }
  const Pages pages{backup, backups->front().file};
  BackupHead head = backups->front().head;
  TERNMQ_TRY(copy_pages(pages, nullptr, {0, head.pages}));
  auto record = begin_replacing(volume, salt, head.applied);
  TERNMQ_TRY(record);
  head.salt = record->salt;
  TERNMQ_TRY(export_backup(pages, head, volume));
  record->stage = Stage::restoring;
  return write_control(volume, *record);
}

Outcome<> order_fresh_start(Volume& volume, std::uint64_t salt) {
  auto record = begin_replacing(volume, salt, 0);
  TERNMQ_TRY(record);
  record->stage = Stage::fresh;
  return write_control(volume, *record);
}

}  // namespace ternmq::storage
