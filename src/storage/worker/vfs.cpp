#include "storage/worker/vfs.hpp"

#include <algorithm>

namespace ternmq::storage::worker {
namespace {

struct File {
  sqlite3_file base;
  Vfs* vfs;
  bool is_wal;

  [[nodiscard]] RemoteFile& remote() const { return is_wal ? vfs->wal : vfs->database; }
  [[nodiscard]] bool& exists() const { return is_wal ? vfs->has_wal : vfs->has_database; }
};

File& file_of(sqlite3_file* file) { return *reinterpret_cast<File*>(file); }
Vfs& vfs_of(sqlite3_vfs* vfs) { return *static_cast<Vfs*>(vfs->pAppData); }
bool names_wal(const char* name) { return std::string_view(name).ends_with("-wal"); }

int read(sqlite3_file* handle, void* to, int size, sqlite3_int64 offset) {
  const File& file = file_of(handle);
  const MutableBytes out(static_cast<std::uint8_t*>(to), static_cast<std::size_t>(size));
  // SQLite reads the header before it checks the WAL for a newer one. That read is optional, so it gets zeros.
  if (!file.exists() || (!file.is_wal && static_cast<std::uint64_t>(offset) + out.size() < block_bytes)) {
    std::ranges::fill(out, 0);
    return SQLITE_IOERR_SHORT_READ;
  }
  return file.remote().read(static_cast<std::uint64_t>(offset), out) ? SQLITE_OK : SQLITE_IOERR_READ;
}

int write(sqlite3_file* handle, const void* from, int size, sqlite3_int64 offset) {
  const File& file = file_of(handle);
  file.exists() = true;
  file.vfs->wal_written_bytes += file.is_wal ? static_cast<std::uint64_t>(size) : 0;
  const Bytes bytes(static_cast<const std::uint8_t*>(from), static_cast<std::size_t>(size));
  return file.remote().write(static_cast<std::uint64_t>(offset), bytes) ? SQLITE_OK : SQLITE_IOERR_WRITE;
}

// A WAL without its header is empty.
bool empty_wal(Vfs& vfs) {
  return !std::exchange(vfs.has_wal, false) ||
         (vfs.wal.write(0, std::vector<std::uint8_t>(block_bytes)) && vfs.wal.flush());
}

// Only the WAL is truncated here. The broker frees the database file's space after a checkpoint.
int truncate(sqlite3_file* handle, sqlite3_int64 size) {
  const File& file = file_of(handle);
  return !file.is_wal || size != 0 || empty_wal(*file.vfs) ? SQLITE_OK : SQLITE_IOERR_TRUNCATE;
}

// A volume's files have no exact size. The WAL ends where its checksums stop matching, and the database's first page
// states its length. If a power cut tore that page, the WAL has both the page and the length.
int file_size(sqlite3_file* handle, sqlite3_int64* size) {
  constexpr std::size_t page_count_at = 28;
  const File& file = file_of(handle);
  std::optional<std::uint64_t> bytes = 0;
  if (std::array<std::uint8_t, 4> count{}; file.exists() && !file.is_wal && file.remote().read(page_count_at, count)) {
    bytes = std::uint64_t{std::byteswap(std::bit_cast<std::uint32_t>(count))} * block_bytes;
  } else if (file.exists()) {
    bytes = file.remote().room();
  }
  *size = static_cast<sqlite3_int64>(std::max(bytes.value_or(0), file.exists() && !file.is_wal ? block_bytes : 0));
  return bytes ? SQLITE_OK : SQLITE_IOERR_FSTAT;
}

constexpr sqlite3_io_methods methods{
    .iVersion = 1,
    .xClose = [](sqlite3_file*) { return SQLITE_OK; },
    .xRead = read,
    .xWrite = write,
    .xTruncate = truncate,
    .xSync = [](sqlite3_file* file, int) { return file_of(file).remote().flush() ? SQLITE_OK : SQLITE_IOERR_FSYNC; },
    .xFileSize = file_size,
    .xLock = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xUnlock = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xCheckReservedLock = [](sqlite3_file*, int* is_locked) { return *is_locked = 0; },
    .xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; },
    .xSectorSize = [](sqlite3_file*) { return static_cast<int>(block_bytes); },
    .xDeviceCharacteristics = [](sqlite3_file*) { return SQLITE_IOCAP_POWERSAFE_OVERWRITE; },
};

int open(sqlite3_vfs* vfs, const char* /*name*/, sqlite3_file* handle, int flags, int* out_flags) {
  handle->pMethods = nullptr;
  if ((flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)) == 0) {
    return SQLITE_CANTOPEN;
  }
  file_of(handle) = {{&methods}, &vfs_of(vfs), (flags & SQLITE_OPEN_WAL) != 0};
  if (out_flags != nullptr) {
    *out_flags = flags;
  }
  return SQLITE_OK;
}

int fill_random(sqlite3_vfs* vfs, int size, char* out) {
  std::generate_n(out, size, [&] { return static_cast<char>(vfs_of(vfs).random()); });
  return size;
}

}  // namespace

Vfs::Vfs(Channel& channel, const protocol::Opening& opening)
    : database(channel, FileName::database),
      wal(channel, FileName::wal),
      has_database(!opening.is_new),
      random(opening.seed),
      name_("broker-" + std::to_string(reinterpret_cast<std::uintptr_t>(this))) {
  vfs_ = {
      .iVersion = 1,
      .szOsFile = sizeof(File),
      .mxPathname = 64,
      .zName = name(),
      .pAppData = this,
      .xOpen = open,
      .xDelete = [](sqlite3_vfs* vfs, const char* name,
                    int) { return !names_wal(name) || empty_wal(vfs_of(vfs)) ? SQLITE_OK : SQLITE_IOERR_DELETE; },
      .xAccess =
          [](sqlite3_vfs* vfs, const char* name, int, int* exists) {
            *exists = names_wal(name) && vfs_of(vfs).has_wal ? 1 : 0;
            return SQLITE_OK;
          },
      .xFullPathname =
          [](sqlite3_vfs*, const char* name, int size, char* out) {
            sqlite3_snprintf(size, out, "%s", name);
            return SQLITE_OK;
          },
      .xRandomness = fill_random,
      .xSleep = [](sqlite3_vfs*, int) { return 0; },
      .xCurrentTime = [](sqlite3_vfs*, double*) { return SQLITE_ERROR; },
  };
  // Make it the default VFS, which seeds the WAL's salt. That must differ from run to run.
  sqlite3_vfs_register(&vfs_, 1);
  sqlite3_randomness(0, nullptr);
}

}  // namespace ternmq::storage::worker
