// Reads the database of Mosquitto's SQLite plugin, in its schema 1, without changing or locking it.
#pragma once
#include <deque>
#include <string>

#include "storage/import/mosquitto_file.hpp"

namespace ternmq::host {

inline constexpr std::string_view sqlite_magic = "SQLite format 3";

// The result borrows `texts`.
[[nodiscard]] storage::Outcome<storage::MosquittoFile> read_mosquitto_sqlite(const std::string& path,
                                                                             std::deque<std::string>& texts);

}  // namespace ternmq::host
