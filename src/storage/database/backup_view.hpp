// Presents a backup copy as a store, so that tools can read and check it without restoring it.
#pragma once
#include <memory>

#include "storage/volume/volume.hpp"

namespace ternmq::storage {

// Null unless the volume has a whole backup and no store. What is written to the view stays in memory.
[[nodiscard]] Outcome<std::unique_ptr<Volume>> view_backup(Volume& volume);

}  // namespace ternmq::storage
