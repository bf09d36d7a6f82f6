#include "storage/database/backups.hpp"

#include <algorithm>

#include "storage/database/database.hpp"

namespace ternmq::storage {

Outcome<> copy_pages(Pages from, const Pages* to, Span pages) {
  std::vector<std::uint8_t> bytes;
  for (std::uint64_t page = pages.begin; page < pages.end; page += pages_per_step) {
    bytes.resize(std::min(pages_per_step, pages.end - page) * block_bytes);
    TERNMQ_TRY(from.volume.read(from.file, from.offset_of(page), bytes));
    TERNMQ_TRY(check_pages(bytes, page, from.file));
    if (to != nullptr) {
      TERNMQ_TRY(to->volume.write(to->file, to->offset_of(page), bytes));
    }
  }
  return {};
}

Outcome<std::vector<Backup>> find_backups(Volume& volume) {
  std::vector<Backup> found;
  std::vector<std::uint8_t> block(block_bytes);
  for (const FileName file : {FileName::backup_a, FileName::backup_b}) {
    const bool is_there = !volume.span(file).empty() && volume.read(file, 0, block);
    const auto head = is_there ? from_block<BackupHead>(block) : std::nullopt;
    if (head && head->magic == BackupHead{}.magic) {
      if (!is_known_version(head->version)) {
        return std::unexpected(other_version("ternmq backup", head->version, store_version));
      }
      if (std::ranges::all_of(std::array{head->applied, head->history_begin, head->history_end},
                              is_possible_position)) {
        found.push_back({file, *head});
      }
    }
  }
  std::ranges::sort(found, std::greater{}, [](const Backup& it) { return it.head.serial; });
  return found;
}

Outcome<> invalidate_backup(Volume& volume, FileName file) {
  return volume.write_and_flush(file, 0, std::vector<std::uint8_t>(block_bytes));
}

Outcome<> save_damaged_database(Volume& volume) {
  const Span span{0, volume.span(FileName::database).end};
  TERNMQ_TRY(volume.keep(FileName::damaged, {}));
  std::vector<std::uint8_t> bytes;
  for (std::uint64_t at = 0; at < span.end; at += bytes.size()) {
    bytes.assign(std::min(pages_per_step * block_bytes, span.end - at), 0);
    std::ignore = volume.read(FileName::database, at, bytes);  // Read errors are expected in a damaged file.
    TERNMQ_TRY(volume.write(FileName::damaged, at, bytes));
  }
  return volume.flush(FileName::damaged);
}

Outcome<> restore_backup(Volume& volume, const Backup& backup) {
  const Pages database{volume, FileName::database};
  TERNMQ_TRY(reset_wal(volume));
  TERNMQ_TRY(copy_pages({volume, backup.file}, &database, {0, backup.head.pages}));
  return volume.flush(FileName::database);
}

Span PagesToCopy::take_among(Span pages) {
  pages.end = std::min<std::uint64_t>(pages.end, is_taken_.size());
  while (!pages.empty() && is_taken_[pages.begin]) {
    ++pages.begin;
  }
  Span run{pages.begin, pages.begin};
  while (run.end < pages.end && run.size() < pages_per_step && !is_taken_[run.end]) {
    is_taken_[run.end++] = true;
  }
  return run;
}

Span PagesToCopy::take_next() {
  const Span run = take_among({next_, UINT64_MAX});
  next_ = run.end;
  return run;
}

// Flushes after each segment's worth of pages, so that no flush takes long.
Outcome<> BackupRun::copy(Span pages) {
  const Pages target{volume_, backup_.file};
  TERNMQ_TRY(copy_pages({volume_, FileName::database}, &target, pages));
  if (unflushed_pages_ += pages.size(); unflushed_pages_ < segment_bytes / block_bytes) {
    return {};
  }
  unflushed_pages_ = 0;
  return volume_.flush(backup_.file);
}

void BackupRun::preserve(Span pages) {
  for (Span run; preserved_ && !(run = left_.take_among(pages)).empty();) {
    preserved_ = copy(run);
  }
}

Outcome<bool> BackupRun::step() {
  TERNMQ_TRY(preserved_);
  if (const Span pages = left_.take_next(); !pages.empty()) {
    TERNMQ_TRY(copy(pages));
    TERNMQ_TRY(volume_.write_back(backup_.file));
    return false;
  }
  TERNMQ_TRY(volume_.flush(backup_.file));
  // Trim what is left of an earlier, larger backup, one segment per step.
  const std::uint64_t end = volume_.span(backup_.file).end;
  if (end > round_up(Pages{volume_, backup_.file}.offset_of(backup_.head.pages), segment_bytes)) {
    TERNMQ_TRY(volume_.keep(backup_.file, {0, round_up(end, segment_bytes) - segment_bytes}));
    return false;
  }
  TERNMQ_TRY(volume_.write_and_flush(backup_.file, 0, to_block(backup_.head)));
  return true;
}

}  // namespace ternmq::storage
