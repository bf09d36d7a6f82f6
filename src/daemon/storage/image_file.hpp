// A disk image, or a real disk's device file, as a block device.
#pragma once
#include "daemon/storage/data_directory.hpp"
#include "storage/volume/block_device.hpp"

namespace ternmq::host {

// Refuses an image that a virtual machine has locked. `Use::create` makes a new, sparse file of the given geometry.
[[nodiscard]] storage::Outcome<std::unique_ptr<storage::BlockDevice>> open_image(const std::string& path, Use use,
                                                                                 storage::Geometry geometry = {});

}  // namespace ternmq::host
