#include "storage/database/backup_view.hpp"

#include "storage/database/backups.hpp"
#include "storage/volume/shadow_volume.hpp"

namespace ternmq::storage {
namespace {

// Only for reading.
class BackupAsDatabase final : public Volume {
 public:
  BackupAsDatabase(Volume& copy, const Backup& backup) : copy_(copy), backup_(backup) {}

  Outcome<> read(FileName file, std::uint64_t offset, MutableBytes out) override {
    return file == FileName::database ? copy_.read(backup_.file, offset + block_bytes, out)
                                      : copy_.read(file, offset, out);
  }
  Span span(FileName file) override {
    return file == FileName::database ? Span{0, std::uint64_t{backup_.head.pages} * block_bytes} : copy_.span(file);
  }
  Outcome<> write(FileName /*file*/, std::uint64_t /*offset*/, Bytes /*bytes*/) override { return refuse(); }
  Outcome<> flush(FileName /*file*/) override { return refuse(); }
  Outcome<> keep(FileName /*file*/, Span /*wanted*/) override { return refuse(); }
  Room room() override { return copy_.room(); }
  Outcome<> encrypt(FileName file, std::uint64_t offset, MutableBytes bytes) override {
    return copy_.encrypt(file, offset, bytes);
  }

 private:
  static Outcome<> refuse() { return fail("a backup cannot be changed"); }

  Volume& copy_;
  Backup backup_;
};

}  // namespace

Outcome<std::unique_ptr<Volume>> view_backup(Volume& volume) {
  using enum FileName;
  const bool has_no_store = std::ranges::all_of(std::array{control, database, wal, journal, backup_b},
                                                [&](FileName file) { return volume.span(file).empty(); });
  const auto backups = has_no_store ? find_backups(volume) : std::vector<Backup>{};
  TERNMQ_TRY(backups);
  if (backups->empty()) {
    return nullptr;
  }
  const BackupHead& head = backups->front().head;
  auto view = std::make_unique<ShadowVolume>(std::make_unique<BackupAsDatabase>(volume, backups->front()));
  Manifest record{.generation = 1,
                  .salt = head.salt,
                  .stage = Stage::ready,
                  .journal_begin = head.applied,
                  .history_begin = head.history_begin,
                  .journal_reached = head.applied,
                  .history_reached = head.history_end};
  TERNMQ_TRY(write_manifest(*view, record));
  return view;
}

}  // namespace ternmq::storage
