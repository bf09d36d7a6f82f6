#include "daemon/storage/daemon_storage.hpp"

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "daemon/storage/data_directory.hpp"
#include "daemon/storage/mosquitto_import.hpp"

namespace ternmq::host {
namespace {

// True if Mosquitto's file is newer, as after switching back to it for a while. The two states cannot be merged.
bool is_behind_import_file(const config::Storage& settings) {
  std::error_code error;
  const auto saved_at = std::filesystem::last_write_time(settings.import_file, error);
  if (error) {
    return false;
  }
  const std::filesystem::directory_iterator files(settings.directory, error);
  return files != end(files) &&
         std::ranges::all_of(files, [&](const auto& file) { return file.last_write_time(error) < saved_at; });
}

}  // namespace

std::string advice_on_directory(config::Dialect dialect, const std::string& user) {
  const bool is_toml = dialect == config::Dialect::ternmq;
  return fmt::format("set {} that the broker{} can write, or set {} to keep nothing through a restart",
                     is_toml ? "storage.directory to a directory of its own" : "persistence_location to a directory",
                     user.empty() ? "" : ", as the user " + user + ",",
                     is_toml ? "storage.enabled = false" : "persistence false");
}

storage::Outcome<> DaemonStorage::open(const config::Config& config, const std::optional<storage::DiskKey>& key,
                                       std::uint32_t shard_count, LogSink& log) {
  const std::string& path = config.storage.directory;
  if (path.empty()) {
    log.print(LogLevel::info, "storage is off, so nothing outlasts a restart");
    return {};
  }
  if (is_behind_import_file(config.storage)) {
    log.print(LogLevel::warning,
              "{} is newer than the data directory, so what Mosquitto has stored since is not served; to serve that "
              "instead, stop the broker and move {} away",
              quote(config.storage.import_file), quote(path));
  }
  TERNMQ_TRY(storage::take(open_data_directory(path, Use::create), directory_));
  TERNMQ_TRY(storage::take(storage::unwrap(*directory_, key), volume_));
  TERNMQ_TRY(import_if_new(*volume_, config, threads_, log));
  TERNMQ_TRY(
      storage::take(storage::open_engine({*volume_, worker_, threads_, log, config, shard_count, path}), engine_));
  threads_.start(*engine_);
  log.print(LogLevel::info, "storage is on, in {}{}", quote(path), key ? ", encrypted" : "");
  return {};
}

void DaemonStorage::close() {
  threads_.stop();
  if (engine_ != nullptr) {
    std::exchange(engine_, nullptr)->close();
  }
}

}  // namespace ternmq::host
