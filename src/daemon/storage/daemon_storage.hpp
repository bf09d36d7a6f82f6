// The daemon's storage, from its data directory to the threads that serve it.
#pragma once
#include "daemon/storage/storage_threads.hpp"
#include "daemon/storage/worker_process.hpp"

namespace ternmq::host {

// Advice for a data directory that cannot be used. `user` is empty if the broker does not switch users.
[[nodiscard]] std::string advice_on_directory(config::Dialect dialect, const std::string& user);

class DaemonStorage : Pinned {
 public:
  explicit DaemonStorage(std::function<void(ShardIndex)> wake_shard) : threads_(std::move(wake_shard)) {}
  ~DaemonStorage() { close(); }

  // Opens nothing if the configuration names no directory.
  [[nodiscard]] storage::Outcome<> open(const config::Config& config, const std::optional<storage::DiskKey>& key,
                                        std::uint32_t shard_count, LogSink& log);
  // Null if storage is off.
  [[nodiscard]] Store* store() const { return engine_.get(); }
  // Once the shards have stopped.
  void close();

 private:
  StorageThreads threads_;
  WorkerProcess worker_;
  std::unique_ptr<storage::Volume> directory_;
  std::unique_ptr<storage::Volume> volume_;
  std::unique_ptr<storage::Engine> engine_;
};

}  // namespace ternmq::host
