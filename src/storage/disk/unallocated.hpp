// Finds unpartitioned space on a disk that is not ternmq's.
#pragma once
#include "storage/volume/block_device.hpp"

namespace ternmq::storage {

// The longest run of whole mebibytes outside all partitions, or on a blank disk. Empty if there is any doubt. Boot
// loaders and RAID keep data at the two ends, so the first 16 MiB and the last MiB never count.
[[nodiscard]] Span find_unallocated(BlockDevice& device);

}  // namespace ternmq::storage
