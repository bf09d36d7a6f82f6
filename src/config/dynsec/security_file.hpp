// Reads and writes dynamic security's JSON file, in a form that Mosquitto 2.0 and 2.1 both load.
#pragma once
#include "config/dynsec/snapshot.hpp"
#include "config/model/files.hpp"

namespace ternmq::config::dynsec {

// A change that would make the file larger is refused, since the next start could not read it.
inline constexpr std::size_t file_bytes_max = 256 * mib;

// An empty file has no clients, and allows nothing.
[[nodiscard]] Data read_file(const File& file, Report& report);
[[nodiscard]] std::string write_file(const Data& data);

// Reads the file that `access` names. A missing one counts as empty, since the daemon creates it when it starts.
void load(FileSystem& files, Access& access, const Source& named_at, Report& report);

// The content of a new file: the client "admin", and the roles with which Mosquitto 2.1 starts.
[[nodiscard]] Data initial_data(PasswordHash admin_password);

}  // namespace ternmq::config::dynsec
