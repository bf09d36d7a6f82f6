// The broker's machine, the clients' machine and the path between them, under one clock and one schedule.
#pragma once
#include "system/device.hpp"
#include "system/server.hpp"

namespace ternmq::simulation {

class World : Pinned {
 public:
  World(std::uint64_t seed, Chronicle& its_chronicle);

  // Returns early if the run fails.
  void run_for(Duration span);
  // Loses every frame for a while.
  void cut_cable(Duration span) { cable_is_cut_until_ = chronicle.now + span; }
  void set_path(const Path::Faults& faults) { to_broker_.faults = to_clients_.faults = faults; }
  Device& add_device(std::size_t identity);

  Chronicle& chronicle;
  Dice dice;
  Model model{chronicle};

 private:
  void carry_frames();
  // Returns when the next step is due, if none is now.
  std::optional<RunTime> step();
  void set_clock(RunTime now);

  Path to_broker_{{}, dice.seed()};
  Path to_clients_{{}, dice.seed()};
  std::vector<Frame> for_clients_;
  RunTime cable_is_cut_until_;
  std::uint64_t steps_ = 0;

 public:
  ClientHost clients{chronicle, dice, to_broker_};
  Server server{chronicle, dice, model, to_clients_, [this](Duration span) { run_for(span); }};
  std::vector<std::unique_ptr<Device>> devices;
};

}  // namespace ternmq::simulation
