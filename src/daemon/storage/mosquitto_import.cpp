#include "daemon/storage/mosquitto_import.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <new>

#include "base/text.hpp"
#include "daemon/os/descriptor.hpp"
#include "daemon/storage/data_directory.hpp"
#include "daemon/storage/mosquitto_sqlite.hpp"
#include "storage/import/mosquitto_records.hpp"

namespace ternmq::host {
namespace {

using storage::Outcome;

// It is read whole. Mosquitto held as much in memory.
constexpr std::uint64_t file_bytes_max = std::uint64_t{16} * 1024 * mib;

// A missing file reads as empty. Mosquitto also treats the two alike. Of an SQLite database, only the start is read.
Outcome<std::vector<std::uint8_t>> read_or_empty(const std::string& path) try {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file && errno == ENOENT) {
    return {};
  }
  struct stat facts{};
  if (!file || fstat(file.get(), &facts) != 0) {
    return system_fault("the broker's user cannot open it", errno);
  }
  if (!S_ISREG(facts.st_mode) || std::cmp_greater(facts.st_size, file_bytes_max)) {
    return storage::fail(S_ISREG(facts.st_mode) ? "it is larger than " + to_size_text(file_bytes_max)
                                                : "it is not a file");
  }
  std::vector<std::uint8_t> bytes(sqlite_magic.size());
  if (read_at(file.get(), 0, bytes) == 0 && to_text(bytes) == sqlite_magic) {
    return bytes;
  }
  bytes.resize(static_cast<std::size_t>(facts.st_size));
  if (const int error = read_at(file.get(), 0, bytes)) {
    return system_fault("it cannot be read", error);
  }
  return bytes;
} catch (const std::bad_alloc&) {
  return storage::fail("it does not fit in memory");
}

void log_counts(const std::string& path, const storage::ImportCounts& counts, LogSink& log) {
  log.print(LogLevel::notice, "imported {}: sessions={} subscriptions={} queued={} retained={} expired={}", quote(path),
            counts.sessions, counts.subscriptions, counts.queued, counts.retained, counts.expired);
  for (const std::string& record : counts.first_unusable) {
    log.print(LogLevel::warning, "the import skipped {}", record);
  }
  if (counts.unusable != 0) {
    log.print(LogLevel::warning,
              "the import skipped {} records: they refer to a missing session or message, or break a rule of MQTT "
              "or a limit",
              counts.unusable);
  }
  if (counts.guessed != 0) {
    log.print(LogLevel::warning,
              "{} imported sessions match no listener's port, and were assigned to the most likely listener",
              counts.guessed);
  }
}

}  // namespace

Outcome<> import_if_new(storage::Volume& volume, const config::Config& config, storage::Host& host, LogSink& log) {
  const std::string& path = config.storage.import_file;
  const auto is_new = path.empty() ? false : storage::is_new_store(volume);
  TERNMQ_TRY(is_new);
  if (!*is_new) {
    return {};
  }
  TERNMQ_TRY(volume.keep(storage::FileName::journal, {}));  // Delete what an interrupted import has left.

  const auto refuse = [&](const storage::Fault& fault) {
    return storage::fail(fmt::format(
        "{} cannot be imported: {}; replace it with a valid copy, or move it away to start without its data",
        quote(path), fault.text));
  };
  const auto bytes = read_or_empty(path);
  if (!bytes) {
    return refuse(bytes.error());
  }
  if (bytes->empty()) {
    log.print(LogLevel::info, "there is nothing to import from {}", quote(path));
    return {};
  }
  std::deque<std::string> texts;
  const auto file =
      to_text(*bytes) == sqlite_magic ? read_mosquitto_sqlite(path, texts) : storage::read_mosquitto_file(*bytes);
  if (!file) {
    return refuse(file.error());
  }
  std::uint64_t salt = 0;
  host.fill_random({reinterpret_cast<std::uint8_t*>(&salt), sizeof(salt)});
  storage::FirstJournal journal(volume, salt);
  const storage::ImportCounts counts = storage::write_records(*file, config, host.now().stored(), journal);
  TERNMQ_TRY(journal.finish());
  log_counts(path, counts, log);
  return {};
}

}  // namespace ternmq::host
