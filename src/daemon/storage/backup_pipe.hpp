// How a tool gets a backup from a running broker without a socket: it creates a named pipe in the data directory, which
// the broker polls for. This needs no authentication, since whoever can do that can replace the store's files too.
#pragma once
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "daemon/os/descriptor.hpp"
#include "storage/engine.hpp"

namespace ternmq::host {

class BackupPipeWriter : Pinned {
 public:
  ~BackupPipeWriter() { stop(); }

  void start(storage::Engine& engine);
  void stop();
  // Call when the engine has a reply for this thread.
  void wake();

 private:
  void run(storage::Engine& engine, int directory);
  void send(storage::Engine& engine, int pipe);
  // Null once it is stopping.
  [[nodiscard]] std::unique_ptr<StoreReply> ask(storage::Engine& engine, query::Backup query);
  [[nodiscard]] bool write_all(int pipe, Bytes bytes);

  std::mutex mutex_;
  std::condition_variable signal_;
  std::atomic<bool> is_stopping_ = false;
  std::jthread thread_;
};

// Gives each chunk to `take`, until that returns true.
[[nodiscard]] storage::Outcome<> read_backup_pipe(const std::string& directory,
                                                  const std::function<storage::Outcome<bool>(Bytes)>& take);

}  // namespace ternmq::host
