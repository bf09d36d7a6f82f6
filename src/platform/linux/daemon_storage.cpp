#include "platform/linux/daemon_storage.hpp"

#include "base/text.hpp"
#include "platform/linux/data_directory.hpp"
#include "platform/linux/mosquitto_import.hpp"

namespace ternmq::host {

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
