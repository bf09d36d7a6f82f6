#include "daemon/storage/storage_threads.hpp"

#include <fmt/core.h>
#include <openssl/rand.h>

#include "base/text.hpp"
#include "daemon/os/host_files.hpp"
#include "daemon/os/process.hpp"

namespace ternmq::host {

using storage::Task;

storage::Outcome<std::optional<storage::DiskKey>> read_key_file(const std::string& path) {
  if (path.empty()) {
    return std::nullopt;
  }
  const auto text = HostFiles().read(path);
  const auto key = text ? storage::parse_disk_key(*text) : std::nullopt;
  if (!key) {
    return storage::fail(text ? fmt::format("{} is not a disk key; ternmq-ctl disk key makes one", quote(path))
                              : fmt::format("cannot read the key {}: {}", quote(path), text.error()));
  }
  return key;
}

void StorageThreads::start(storage::Engine& engine) {
  for (const Task task : {Task::committer, Task::maintenance}) {
    runners_[static_cast<std::size_t>(task)].thread = std::jthread([this, &engine, task] { run(engine, task); });
  }
  backup_pipe_.start(engine);
}

void StorageThreads::run(storage::Engine& engine, Task task) {
  pthread_setname_np(pthread_self(), task == Task::committer ? "committer" : "maintenance");
  Runner& runner = runners_[static_cast<std::size_t>(task)];
  const auto is_woken = [&] { return runner.is_woken.load(); };
  for (runner.is_woken.store(false); !is_stopping_.load(); runner.is_woken.store(false)) {
    const RunTime due = engine.step(task);
    std::unique_lock lock(runner.mutex);
    if (due == never) {
      runner.signal.wait(lock, is_woken);
    } else if (const Duration rest = due - now().run; rest > Duration{}) {
      runner.signal.wait_for(lock, rest, is_woken);
    }
  }
}

void StorageThreads::stop() {
  backup_pipe_.stop();
  is_stopping_.store(true);
  for (const Task task : {Task::committer, Task::maintenance}) {
    wake_task(task);
    runners_[static_cast<std::size_t>(task)].thread = {};
  }
}

void StorageThreads::wake_task(Task task) {
  Runner& runner = runners_[static_cast<std::size_t>(task)];
  if (!runner.is_woken.exchange(true)) {
    runner.mutex.lock();  // Prevents a lost wakeup: the thread has either not checked yet, or is already waiting.
    runner.mutex.unlock();
    runner.signal.notify_one();
  }
}

Now StorageThreads::now() { return read_clocks(); }

void StorageThreads::fill_random(MutableBytes out) {
  TERNMQ_ASSERT(RAND_bytes(out.data(), static_cast<int>(out.size())) == 1);
}

}  // namespace ternmq::host
