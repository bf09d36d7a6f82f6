#include "platform/linux/daemon_storage.hpp"

#include "base/text.hpp"
#include "platform/linux/data_directory.hpp"
#include "platform/linux/mosquitto_import.hpp"

namespace ternmq::host {

storage::Outcome<> DaemonStorage::open(const config::Config& config, const std::optional<storage::DiskKey>& key,
                                       std::uint32_t shard_count, LogSink& log) {
  const std::string& path = config.storage.directory;
  if (path.empty()) {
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
