// Moves a store, or a backup of it, between volumes that no broker is using.
#pragma once
#include "storage/database/backups.hpp"

namespace ternmq::storage {

// Whether it holds a store that a transfer into it would destroy. An interrupted transfer's leftovers do not count.
[[nodiscard]] Outcome<bool> holds_store(Volume& volume);

// The space that `migrate` needs on the target.
[[nodiscard]] Outcome<std::uint64_t> measure_migration(Volume& from);
// The target refuses to open until all is copied, read back and flushed. The source is only read.
[[nodiscard]] Outcome<> migrate(Volume& from, Volume& to);

// These only prepare the volume: opening it finishes the work. The old database is kept as the file `damaged`.
[[nodiscard]] Outcome<> prepare_restore(Volume& volume);
// The telemetry log becomes the backup's, if it has one, followed by the volume's own later readings. `salt` is used
// only if the volume has lost its manifest.
[[nodiscard]] Outcome<> prepare_restore_from(Volume& backup, Volume& volume, std::uint64_t salt);
[[nodiscard]] Outcome<> prepare_fresh_start(Volume& volume, std::uint64_t salt);

}  // namespace ternmq::storage
