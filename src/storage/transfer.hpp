// Moves a store, or a backup of it, between volumes that no broker is using.
#pragma once
#include "storage/database/backups.hpp"

namespace ternmq::storage {

// Whether it holds a store that a transfer into it would destroy. One that a transfer left half filled does not count.
[[nodiscard]] Outcome<bool> holds_store(Volume& volume);

// What `migrate` would take of the target.
[[nodiscard]] Outcome<std::uint64_t> measure_migration(Volume& from);
// The target refuses to open until all is copied, read back and flushed. The source is only read.
[[nodiscard]] Outcome<> migrate(Volume& from, Volume& to);

// After each of these, opening the volume finishes the work. The database that was there is kept as damaged.
[[nodiscard]] Outcome<> order_restore(Volume& volume);
// The log becomes the backup's, if that has one, followed by the volume's own later readings.
// The salt is for a volume that has lost its own.
[[nodiscard]] Outcome<> order_restore_from(Volume& backup, Volume& volume, std::uint64_t salt);
[[nodiscard]] Outcome<> order_fresh_start(Volume& volume, std::uint64_t salt);

}  // namespace ternmq::storage
