// The broker's machine through all its starts: CPUs, storage tasks, disk, clocks, and what can go wrong with them.
#pragma once
#include <memory>

#include "platform/machine.hpp"
#include "sim/simulated_disk.hpp"
#include "system/client_host.hpp"
#include "system/disk_filler.hpp"
#include "system/model.hpp"

namespace ternmq::simulation {

class Server final : public LogSink {
 public:
  // Lets the rest of the world run for a while, in the middle of a turn or a write.
  using RunOthers = std::function<void(Duration)>;

  Server(EventLog& event_log, Rng& rng, Model& model, Path& to_clients, RunOthers run_others);
  ~Server() override;

  void receive(Frame frame);
  void follow_clock();
  [[nodiscard]] RunTime due() const;
  // One turn, one step of a storage task, or a start.
  void step();

  // None of these may be called from within `RunOthers`, and all but `change_rules` need `is_running`.
  void change_rules(std::vector<Denial> denials);
  void stall_shard(Duration span);
  void step_wall_clock(Duration span);
  // These need a disk too.
  void stall_storage_task(Duration span);
  void fail_flushes(Duration span);
  void kill_worker(unsigned times);
  // For a small disk. It stays full, through restarts and `stop_faults`, until it is told otherwise.
  void keep_disk_full(bool is_full);
  void cut_power();
  void cut_power_within(unsigned writes);
  void stop();
  // Ends the current faults, and injects no more.
  void stop_faults();

  [[nodiscard]] bool has_disk() const { return disk_ != nullptr; }
  [[nodiscard]] bool has_small_disk() const {
    return has_disk() && disk_->shape.bytes < test::SimulatedDisk().shape.bytes;
  }
  [[nodiscard]] bool keeps_disk_full() const { return disk_filler_.is_wanted(); }
  [[nodiscard]] bool is_full() const;
  [[nodiscard]] bool is_running() const { return boot_ != nullptr && !is_dead_ && !is_stopping_; }
  [[nodiscard]] bool is_reloading() const { return is_reloading_; }
  [[nodiscard]] bool is_well() const;
  // Describes a resource that the broker still holds. Empty if there is none.
  [[nodiscard]] std::string find_leftover() const;
  void expect_no_drops() const;
  // Cuts the power, and fails the run if the disk has any state.
  void expect_empty_disk();

 private:
  struct Boot;
  struct Cpu {
    RunTime stalled_until;
    bool is_in_turn = false;
  };

  void power_on();
  void start();
  [[nodiscard]] bool open_storage();
  void start_shards();
  void run_shard(ShardIndex index);
  void run_storage();
  void on_wake(ShardIndex index);
  void on_write();
  void finish_stopping();
  void die();
  void tear_down();
  [[nodiscard]] RunTime due_of(ShardIndex index) const;
  [[nodiscard]] RunTime storage_due() const;
  [[nodiscard]] Now clocks() const;

  [[nodiscard]] bool wants(LogLevel level) const override { return level > LogLevel::debug; }
  void write(LogLevel level, std::string_view line) override;

  EventLog& event_log_;
  Rng& rng_;
  Model& model_;
  Path& to_clients_;
  RunOthers run_others_;

  // Parameters that the seed picks once for the run.
  std::string limits_;
  unsigned lag_percent_;
  unsigned overtaking_percent_;
  Duration write_time_max_;
  bool has_stopped_faults_ = false;

  std::vector<Denial> denials_;
  std::uint32_t shard_count_;
  Duration wall_clock_ahead_;
  std::unique_ptr<test::SimulatedDisk> disk_;
  std::unique_ptr<test::SimulatedDisk> disk_at_death_;
  DiskFiller disk_filler_;
  RunTime starts_at_;

  std::unique_ptr<Boot> boot_;
  Duration run_clock_ahead_{};
  std::vector<Cpu> cpus_;
  std::array<RunTime, 2> tasks_stalled_until_{};
  RunTime flushes_fail_until_;
  unsigned worker_deaths_ = 0;
  unsigned writes_until_cut_ = 0;  // 0 for none.
  unsigned depth_ = 0;             // Of turns and steps that are under way.
  bool is_in_storage_ = false;
  bool is_reloading_ = false;
  bool is_stopping_ = false;
  bool is_dead_ = false;  // Its code may run on to the end of a step, to no effect.
};

}  // namespace ternmq::simulation
