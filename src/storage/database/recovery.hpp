// Brings a volume into a state that can be served: formats it, replays it, or restores its backup.
#pragma once
#include "storage/database/backups.hpp"
#include "storage/database/journal_applier.hpp"

namespace ternmq::storage {

// Reads the manifest. Creates one for an empty volume, and rebuilds a lost one from a backup.
[[nodiscard]] Outcome<Manifest> open_manifest(const EngineDeps& deps, Alarm& alarm);

struct Recovery {
  const EngineDeps& deps;
  Manifest& manifest;
  JournalApplier& applier;
  Alarm& alarm;

  [[nodiscard]] Outcome<StoredState> start() const;
  // Restores a backup while the shards run. It fails if any change would be lost, since the shards would not know.
  [[nodiscard]] Outcome<> repair() const;

 private:
  [[nodiscard]] Outcome<StoredState> load() const;
  [[nodiscard]] Outcome<> enter(Stage stage) const;
  // Saves the damaged database, and returns a phrase for the log that says where.
  [[nodiscard]] Outcome<std::string> save_damaged() const;
  [[nodiscard]] Outcome<> restore(const Backup& backup) const;
  void report(const Backup& backup, std::string_view aside, bool knows_journal_end) const;
};

}  // namespace ternmq::storage
