// Two backups of the database, written alternately, so that one is complete while the other is being written.
#pragma once
#include <array>
#include <optional>

#include "base/time.hpp"
#include "storage/journal/manifest.hpp"

namespace ternmq::storage {

// A backup's first block, which is written last. The database's pages follow it.
struct BackupHead {
  std::uint64_t magic = magic_of("tmqbckup");
  std::uint32_t version = store_version;
  std::uint64_t serial = 0;
  std::uint64_t salt = 0;  // To rebuild the manifest if that is lost too.
  std::uint64_t applied = 0;
  StoredTime made_at = 0;
  std::uint32_t pages = 0;
  // The range of the telemetry log in an exported copy. Empty for the store's own backups, and for format 1.
  std::uint64_t history_begin = 0;
  std::uint64_t history_end = 0;

  static auto fields(auto& it) {
    return std::tie(it.magic, it.version, it.serial, it.salt, it.applied, it.made_at, it.pages, it.history_begin,
                    it.history_end);
  }
  bool operator==(const BackupHead&) const = default;
};

struct Backup {
  FileName file{};
  BackupHead head;
};

// Some of the database's pages, in its own file or in a backup.
struct Pages {
  Volume& volume;
  FileName file;

  [[nodiscard]] std::uint64_t offset_of(std::uint64_t page) const {
    return (page + (file == FileName::backup_a || file == FileName::backup_b ? 1 : 0)) * block_bytes;
  }
};

inline constexpr std::uint64_t pages_per_step = 32;

// Checks each page, and copies it if there is a target.
[[nodiscard]] Outcome<> copy_pages(Pages from, const Pages* to, Span pages);

// The complete backups, newest first.
[[nodiscard]] Outcome<std::vector<Backup>> find_backups(Volume& volume);
[[nodiscard]] Outcome<> invalidate_backup(Volume& volume, FileName file);

// Copies the database file unchecked to the file `damaged`, for later inspection.
[[nodiscard]] Outcome<> save_damaged_database(Volume& volume);
// Overwrites the database with the backup, and empties the WAL.
[[nodiscard]] Outcome<> restore_backup(Volume& volume, const Backup& backup);

// Which pages of the database's file, as it was at one checkpoint, are still to be copied. It takes a bit for each.
class PagesToCopy {
 public:
  explicit PagesToCopy(std::uint32_t pages) : is_taken_(pages) {}

  // Each takes the first run of uncopied pages, `pages_per_step` at most. It is empty if none are left.
  Span take_among(Span pages);
  Span take_next();

 private:
  std::vector<bool> is_taken_;
  std::uint64_t next_ = 0;
};

// A backup in progress. The database file must not shrink meanwhile.
class BackupRun {
 public:
  // Call `invalidate_backup` on the backup's file first.
  BackupRun(Volume& volume, Backup backup) : volume_(volume), backup_(backup), left_(backup.head.pages) {}

  // Returns whether the backup is complete.
  [[nodiscard]] Outcome<bool> step();
  // Call before these pages change. The next `step` reports any failure.
  void preserve(Span pages);
  [[nodiscard]] const Backup& backup() const { return backup_; }

 private:
  [[nodiscard]] Outcome<> copy(Span pages);

  Volume& volume_;
  Backup backup_;
  PagesToCopy left_;
  std::uint64_t unflushed_pages_ = 0;
  Outcome<> preserved_;
};

}  // namespace ternmq::storage
