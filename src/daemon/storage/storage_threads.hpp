// The storage engine's platform on Linux: the clocks, a thread for each task, and one that sends backups.
#pragma once
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "daemon/storage/backup_pipe.hpp"
#include "storage/encryption.hpp"
#include "storage/engine.hpp"

namespace ternmq::host {

// An empty path gives no key.
[[nodiscard]] storage::Outcome<std::optional<storage::DiskKey>> read_key_file(const std::string& path);

class StorageThreads final : public storage::Host {
 public:
  explicit StorageThreads(std::function<void(ShardIndex)> wake_shard) : wake_shard_(std::move(wake_shard)) {}
  ~StorageThreads() override { stop(); }

  // A tool that calls `Engine::step` itself need not start the threads.
  void start(storage::Engine& engine);
  void stop();

  Now now() override;
  void fill_random(MutableBytes out) override;
  void wake_shard(ShardIndex shard) override {
    shard == storage::non_shard_caller ? backup_pipe_.wake() : wake_shard_(shard);
  }
  void wake_task(storage::Task task) override;

 private:
  struct Runner {
    std::mutex mutex;
    std::condition_variable signal;
    std::atomic<bool> is_woken = false;
    std::jthread thread;
  };

  void run(storage::Engine& engine, storage::Task task);

  std::function<void(ShardIndex)> wake_shard_;
  std::atomic<bool> is_stopping_ = false;
  BackupPipeWriter backup_pipe_;
  std::array<Runner, 2> runners_;
};

}  // namespace ternmq::host
