// Two copies of the database, made by turns, so that one is whole while the other is written.
#pragma once
#include <array>
#include <optional>

#include "base/time.hpp"
#include "storage/control.hpp"

namespace ternmq::storage {

// A backup's first block, which is written last. The database's pages follow it.
struct BackupHead {
  std::uint64_t magic = magic_of("tmqbckup");
  std::uint32_t version = store_version;
  std::uint64_t serial = 0;
  std::uint64_t salt = 0;  // For when the control record is lost too.
  std::uint64_t applied = 0;
  StoredTime made_at = 0;
  std::uint32_t pages = 0;

  static auto fields(auto& it) {
    return std::tie(it.magic, it.version, it.serial, it.salt, it.applied, it.made_at, it.pages);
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

// The whole ones, newest first.
[[nodiscard]] Outcome<std::vector<Backup>> find_backups(Volume& volume);
[[nodiscard]] Outcome<> void_backup(Volume& volume, FileName file);

// Copies the database's file as it is, for whoever wants to look into it.
[[nodiscard]] Outcome<> put_database_aside(Volume& volume);
// Makes the database what the backup has.
[[nodiscard]] Outcome<> restore_backup(Volume& volume, const Backup& backup);

// One backup in the making. The database's file must not change meanwhile.
class BackupRun {
 public:
  BackupRun(Volume& volume, Backup backup) : volume_(volume), backup_(backup) {}

  // Whether the backup is now whole.
  [[nodiscard]] Outcome<bool> step();
  [[nodiscard]] const Backup& backup() const { return backup_; }

 private:
  Volume& volume_;
  Backup backup_;
  bool has_begun_ = false;
  std::uint64_t copied_ = 0;
};

}  // namespace ternmq::storage
