#include "system/world.hpp"

namespace ternmq::simulation {
namespace {

// The versions of retained messages count on a turn taking some time.
constexpr Duration step_time = 10us;
constexpr std::uint64_t steps_max = 1'000'000;

}  // namespace

World::World(std::uint64_t seed, Chronicle& its_chronicle) : chronicle(its_chronicle), dice(seed) {}

Device& World::add_device(std::size_t identity) {
  chronicle.trace("client {} is user-{}", devices.size(), identity);
  return *devices.emplace_back(std::make_unique<Device>(chronicle, dice, model, clients, identity));
}

void World::run_for(Duration span) {
  for (const RunTime end = chronicle.now + span; chronicle.now < end && !chronicle.has_failed();) {
    carry_frames();
    const std::optional<RunTime> due = step();
    set_clock(due ? std::min(*due, end) : chronicle.now + step_time);
    if (++steps_ > steps_max) {
      chronicle.fail("the system never rests");
    }
  }
}

void World::carry_frames() {
  const bool is_whole = chronicle.now >= cable_is_cut_until_;
  for (Frame& frame : to_broker_.take_due(chronicle.now)) {
    if (is_whole) {
      server.receive(std::move(frame));
    }
  }
  for (Frame& frame : to_clients_.take_due(chronicle.now)) {
    if (is_whole) {
      for_clients_.push_back(std::move(frame));
    }
  }
}

std::optional<RunTime> World::step() {
  const RunTime now = chronicle.now;
  RunTime due = never;
  for (const auto& device : devices) {
    while (device->due() <= now) {
      device->on_timer();
    }
    due = std::min(due, device->due());
  }
  const RunTime server_due = server.due();
  const RunTime clients_due = for_clients_.empty() ? clients.due() : now;
  if (server_due <= now && (clients_due > now || dice.percent(70))) {
    server.step();
  } else if (clients_due <= now) {
    clients.take_turn(std::exchange(for_clients_, {}));
  } else {
    return std::min({due, server_due, clients_due, to_broker_.next_due(), to_clients_.next_due()});
  }
  return std::nullopt;
}

void World::set_clock(RunTime now) {
  chronicle.now = now;
  clients.follow_clock();
  server.follow_clock();
}

}  // namespace ternmq::simulation
