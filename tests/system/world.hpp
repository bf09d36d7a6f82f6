// The broker's machine, the clients' machine and the path between them, under one clock and one schedule.
#pragma once
#include "system/device.hpp"
#include "system/server.hpp"

namespace ternmq::simulation {

class World : Pinned {
 public:
  World(std::uint64_t seed, EventLog& its_event_log);

  // Returns early if the run fails.
  void run_for(Duration span);
  // Loses every frame for a while.
  void cut_cable(Duration span) { cable_is_cut_until_ = event_log.now + span; }
  void set_path(const Path::Faults& faults) { to_broker_.faults = to_clients_.faults = faults; }
  Device& add_device(std::size_t identity);

  EventLog& event_log;
  Rng rng;
  Model model{event_log};

 private:
  void carry_frames();
  // Returns when the next step is due, if none is now.
  std::optional<RunTime> step();
  void set_clock(RunTime now);

  Path to_broker_{{}, rng.seed()};
  Path to_clients_{{}, rng.seed()};
  std::vector<Frame> for_clients_;
  RunTime cable_is_cut_until_;
  std::uint64_t steps_ = 0;

 public:
  ClientHost clients{event_log, rng, to_broker_};
  Server server{event_log, rng, model, to_clients_, [this](Duration span) { run_for(span); }};
  std::vector<std::unique_ptr<Device>> devices;
};

}  // namespace ternmq::simulation
