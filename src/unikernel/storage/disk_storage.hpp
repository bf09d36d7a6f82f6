// The unikernel's storage: the engine on a raw disk, with its two tasks as fibers beside the first shard.
#pragma once
#include "storage/engine.hpp"
#include "unikernel/storage/disks.hpp"
#include "unikernel/storage/worker_program.hpp"
#include "unikernel/sys/console_log.hpp"

namespace ternmq::unikernel {

class DiskStorage final : private storage::Host {
 public:
  // Null if no ternmq disk is attached, or none is needed. A disk that cannot be opened stops the machine.
  [[nodiscard]] static std::unique_ptr<DiskStorage> open(Disks& disks, Fibers& fibers, const config::Config& config,
                                                         std::uint32_t shard_count, ConsoleLog& log);
  DiskStorage(Disk& disk, Fibers& fibers, LogSink& log) : disk_(disk), fibers_(fibers), log_(log), worker_(fibers) {}

  // Null if storage is off.
  [[nodiscard]] Store* store() const { return engine_.get(); }
  // Called when the broker is serving. An update on trial then becomes the system to boot from now on.
  void note_ready() {
    is_ready_ = true;
    wake_task(storage::Task::maintenance);
  }

 private:
  class SharedVolume;

  [[nodiscard]] storage::Outcome<> start(const std::optional<storage::DiskKey>& key, const config::Config& config,
                                         std::uint32_t shard_count);
  [[noreturn]] void run(storage::Task task);
  void confirm_trial();
  // Runs `call` with exclusive use of the disk, which takes one request at a time.
  template <typename Call>
  auto with_disk_lock(Call call);

  Now now() override;
  void fill_random(MutableBytes out) override;
  void wake_shard(ShardIndex shard) override;
  void wake_task(storage::Task task) override;

  Disk& disk_;
  Fibers& fibers_;
  LogSink& log_;
  WorkerProgram worker_;
  std::unique_ptr<storage::Volume> raw_volume_;
  std::unique_ptr<storage::Volume> shared_volume_;
  std::unique_ptr<storage::Volume> volume_;
  std::unique_ptr<storage::Engine> engine_;
  std::array<std::atomic<bool>, 2> is_woken_{};
  std::uint64_t tickets_issued_ = 0;
  std::uint64_t tickets_served_ = 0;
  bool is_ready_ = false;
};

}  // namespace ternmq::unikernel
