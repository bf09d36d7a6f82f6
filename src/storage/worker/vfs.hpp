// All that SQLite gets of an operating system: two files through the broker, and random numbers from a seed.
#pragma once
#include <sqlite3.h>

#include <random>

#include "storage/worker/remote_file.hpp"

namespace ternmq::storage::worker {

// Registered for as long as it lives.
class Vfs : Pinned {
 public:
  Vfs(Channel& channel, const protocol::Opening& opening);
  ~Vfs() { sqlite3_vfs_unregister(&vfs_); }

  [[nodiscard]] const char* name() const { return name_.c_str(); }

  RemoteFile database;
  RemoteFile wal;
  bool has_database;  // False for a new database, whatever stale data its space holds.
  bool has_wal = has_database;
  std::uint64_t wal_written_bytes = 0;
  std::mt19937_64 random;

 private:
  std::string name_;
  sqlite3_vfs vfs_{};
};

}  // namespace ternmq::storage::worker
