#include "storage/backups.hpp"

#include <algorithm>

#include "storage/database.hpp"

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
      found.push_back({file, *head});
    }
  }
  std::ranges::sort(found, std::greater{}, [](const Backup& it) { return it.head.serial; });
  return found;
}

Outcome<> void_backup(Volume& volume, FileName file) {
  return volume.write_and_flush(file, 0, std::vector<std::uint8_t>(block_bytes));
}

Outcome<> put_database_aside(Volume& volume) {
  const Span span{0, volume.span(FileName::database).end};
  TERNMQ_TRY(volume.keep(FileName::damaged, {}));
  std::vector<std::uint8_t> bytes;
  for (std::uint64_t at = 0; at < span.end; at += bytes.size()) {
    bytes.assign(std::min(pages_per_step * block_bytes, span.end - at), 0);
    std::ignore = volume.read(FileName::database, at, bytes);  // What cannot be read is part of the damage.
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

// No step has many writes to wait for.
Outcome<bool> BackupRun::step() {
  const Pages target{volume_, backup_.file};
  if (!std::exchange(has_begun_, true)) {
    TERNMQ_TRY(void_backup(volume_, backup_.file));
    return false;
  }
  if (copied_ < backup_.head.pages) {
    const Span pages{copied_, std::min<std::uint64_t>(copied_ + pages_per_step, backup_.head.pages)};
    TERNMQ_TRY(copy_pages({volume_, FileName::database}, &target, pages));
    const bool ends_segment = pages.end % (segment_bytes / block_bytes) == 0 || pages.end == backup_.head.pages;
    TERNMQ_TRY(ends_segment ? volume_.flush(backup_.file) : volume_.write_back(backup_.file));
    copied_ = pages.end;
    return false;
  }
  // An earlier, larger backup goes a segment at a time.
  const std::uint64_t end = volume_.span(backup_.file).end;
  if (end > round_up(target.offset_of(copied_), segment_bytes)) {
    TERNMQ_TRY(volume_.keep(backup_.file, {0, round_up(end, segment_bytes) - segment_bytes}));
    return false;
  }
  TERNMQ_TRY(volume_.write_and_flush(backup_.file, 0, to_block(backup_.head)));
  return true;
}

}  // namespace ternmq::storage
