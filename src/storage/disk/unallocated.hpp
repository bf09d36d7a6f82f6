// Finds room on someone else's disk that nothing uses.
#pragma once
#include "storage/volume/block_device.hpp"

namespace ternmq::storage {

// The longest run of whole mebibytes outside all partitions, or of a blank disk. It is empty wherever there is doubt.
// Boot loaders and RAID hide at the two ends, so the first 16 MiB and the last one never count.
[[nodiscard]] Span find_unallocated(BlockDevice& device);

}  // namespace ternmq::storage
