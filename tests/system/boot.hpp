// All that lives from one start of the broker's machine to its end.
#pragma once
#include "sim/memory_supervisor.hpp"
#include "sim/simulated_storage.hpp"
#include "system/server.hpp"
#include "system/shard_host.hpp"

namespace ternmq::simulation {

struct Server::Boot {
  config::Config config;
  test::MemorySupervisor supervisor{config};
  std::unique_ptr<test::SimulatedStorage> storage;
  std::unique_ptr<broker::SharedState> shared;
  std::unique_ptr<MachineState> machine;
  std::vector<std::unique_ptr<ShardHost>> shards;
  std::size_t nic_queues = 1;
};

}  // namespace ternmq::simulation
