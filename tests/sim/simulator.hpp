// A third platform: several shards in one thread, with virtual time. A seed picks the schedule and the segment sizes.
#pragma once
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "broker/model/drop_reason.hpp"
#include "config/model/config.hpp"
#include "platform/machine.hpp"
#include "sim/memory_supervisor.hpp"
#include "sim/simulated_storage.hpp"
#include "support/target.hpp"

namespace ternmq::broker {
class SharedState;
}

namespace ternmq::test {

// A shard runs only when it has an event, is woken or reaches its deadline, so a lost wake-up shows as a hang.
class Simulator final : public Target {
 public:
  using StoragePreparation = std::function<void(SimulatedStorage&)>;

  // Storage did not open.
  struct Refusal : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  // With a disk, storage is on, and the wall clock is the disk's. `prepare` sees it before it opens.
  Simulator(config::Config config, std::uint32_t shards, std::uint32_t seed, SimulatedDisk* disk = nullptr,
            const StoragePreparation& prepare = {});
  ~Simulator() override;

  std::unique_ptr<Wire> open() override { return open("127.0.0.1"); }
  std::unique_ptr<Wire> open(std::string_view from, ListenerIndex listener = 0);

  // Runs one turn of one shard, or a step of a storage task. False if none has anything to do.
  bool step();
  void settle();
  void advance(Duration span);
  void step_wall_clock(std::chrono::seconds span);
  // A stalled shard gets no turn.
  void set_stalled(ShardIndex shard, bool is_stalled);
  void stop();
  // As after SIGHUP.
  void reload(config::Config config);
  // The far end of the next connection that the broker is making. Null if there is none.
  std::unique_ptr<Wire> answer_dial();

  [[nodiscard]] const std::string& log() const { return supervisor_.log; }
  [[nodiscard]] const std::string& written_file(const std::string& path) { return supervisor_.written[path]; }
  [[nodiscard]] std::uint64_t drops(broker::DropReason reason) const;
  [[nodiscard]] std::uint64_t all_drops() const;
  [[nodiscard]] std::size_t filter_nodes() const;
  [[nodiscard]] bool has_stopped() const;
  [[nodiscard]] bool has_deadline() const;
  // Written by clients and not yet taken by the broker.
  [[nodiscard]] std::size_t unread_bytes() const;
  [[nodiscard]] const tls::Contexts& contexts() const;
  [[nodiscard]] broker::SharedState& shared() const { return *shared_; }
  [[nodiscard]] SimulatedStorage& storage() const { return *storage_; }

  // When false, a read returns what is there without running the broker first.
  bool reads_settle = true;
  // What `Machine::memory` reports to the shards.
  Machine::Memory memory;
  // Sees each send of each shard, in their order.
  std::function<void(Bytes)> on_send = [](Bytes /*bytes*/) {};

 private:
  struct Pipe;
  class PipeWire;
  class Node;

  void pass_time(RunTime until);

  config::Config config_;
  std::mt19937 random_;
  Now now_;
  MemorySupervisor supervisor_{config_};
  std::unique_ptr<SimulatedStorage> storage_;
  std::unique_ptr<broker::SharedState> shared_;
  std::vector<std::unique_ptr<Pipe>> pipes_;
  std::vector<std::unique_ptr<Node>> nodes_;
};

}  // namespace ternmq::test
