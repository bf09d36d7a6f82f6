// The storage engine on a simulated disk. A task steps only when it is woken or due, so a lost wake-up shows as a hang.
#pragma once
#include "sim/simulated_disk.hpp"
#include "sim/thread_worker.hpp"
#include "storage/encryption.hpp"
#include "storage/engine.hpp"

namespace ternmq::test {

class SimulatedStorage final : public storage::Host {
 public:
  SimulatedStorage(SimulatedDisk& its_disk, const config::Config& config, LogSink& log, std::uint64_t seed)
      : disk(its_disk), config_(config), log_(log), random_(seed) {}

  // Partitions the disk if it is not one of ours.
  [[nodiscard]] storage::Outcome<> open_volume();
  [[nodiscard]] storage::Outcome<> open(std::uint32_t shards = 1);

  // False if no task has anything to do.
  bool step();
  void pass_time(RunTime until) { disk.wall_clock += until - std::exchange(run_time_, until); }
  [[nodiscard]] RunTime next_deadline() const;

  Now now() override;
  void fill_random(MutableBytes out) override;
  void wake_shard(ShardIndex shard) override { on_wake(shard); }
  void wake_task(storage::Task task) override { due_[static_cast<std::size_t>(task)] = {}; }

  SimulatedDisk& disk;
  std::optional<storage::DiskKey> key;
  std::function<void(ShardIndex)> on_wake = [](ShardIndex) {};
  std::array<bool, 2> is_stalled{};  // By task.
  ThreadWorker worker;
  std::unique_ptr<storage::Volume> raw_volume;
  std::unique_ptr<storage::Volume> volume;
  std::unique_ptr<storage::Engine> engine;

 private:
  const config::Config& config_;
  LogSink& log_;
  std::mt19937 random_;
  RunTime run_time_{std::chrono::hours{1}};
  std::array<RunTime, 2> due_{};
};

}  // namespace ternmq::test
