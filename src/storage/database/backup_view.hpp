// Shows the copy that a backup made as the store that it was made of, so that tools can read and check it in place.
#pragma once
#include <memory>

#include "storage/volume/volume.hpp"

namespace ternmq::storage {

// Null unless the volume has a whole backup and no store. What is written to the view stays in memory.
[[nodiscard]] Outcome<std::unique_ptr<Volume>> view_backup(Volume& volume);

}  // namespace ternmq::storage
