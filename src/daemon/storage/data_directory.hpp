// A volume in a directory: each file is kept as segments of 4 MiB, so that its old parts can be deleted.
#pragma once
#include <memory>

#include "storage/volume/volume.hpp"

namespace ternmq::host {

enum class Use : std::uint8_t {
  read,
  write,
  create,  // Writes, and makes what is missing.
};

// Refuses a directory that another process has locked, or one that holds only unrelated files.
[[nodiscard]] storage::Outcome<std::unique_ptr<storage::Volume>> open_data_directory(const std::string& path, Use use);

// Both return 0 or an errno. Bytes past the end of the file read as zeros.
[[nodiscard]] int read_at(int descriptor, std::uint64_t offset, MutableBytes out);
[[nodiscard]] int write_at(int descriptor, std::uint64_t offset, Bytes bytes);
[[nodiscard]] std::unexpected<storage::Fault> system_fault(std::string_view what, int error);

}  // namespace ternmq::host
