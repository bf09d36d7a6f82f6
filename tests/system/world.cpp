#include "system/world.hpp"

namespace ternmq::simulation {
namespace {

// The versions of retained messages count on a turn taking some time.
constexpr Duration step_time = 10us;
constexpr std::uint64_t steps_max = 1'000'000;

}  // namespace

World::World(std::uint64_t seed, EventLog& its_event_log) : event_log(its_event_log), rng(seed) {}

Device& World::add_device(std::size_t identity) {
  event_log.trace("client {} is user-{}", devices.size(), identity);
  return *devices.emplace_back(std::make_unique<Device>(event_log, rng, model, clients, identity));
}

void World::run_for(Duration span) {
  for (const RunTime end = event_log.now + span; event_log.now < end && !event_log.has_failed();) {
    carry_frames();
    const std::optional<RunTime> due = step();
    set_clock(due ? std::min(*due, end) : event_log.now + step_time);
    if (++steps_ > steps_max) {
      event_log.fail("the system never rests");
    }
  }
}

void World::carry_frames() {
  const bool is_whole = event_log.now >= cable_is_cut_until_;
  for (Frame& frame : to_broker_.take_due(event_log.now)) {
    if (is_whole) {
      server.receive(std::move(frame));
    }
  }
  for (Frame& frame : to_clients_.take_due(event_log.now)) {
    if (is_whole) {
      for_clients_.push_back(std::move(frame));
    }
  }
}

std::optional<RunTime> World::step() {
  const RunTime now = event_log.now;
  RunTime due = never;
  for (const auto& device : devices) {
    while (device->due() <= now) {
      device->on_timer();
    }
    due = std::min(due, device->due());
  }
  const RunTime server_due = server.due();
  const RunTime clients_due = for_clients_.empty() ? clients.due() : now;
  if (server_due <= now && (clients_due > now || rng.percent(70))) {
    server.step();
  } else if (clients_due <= now) {
    clients.take_turn(std::exchange(for_clients_, {}));
  } else {
    return std::min({due, server_due, clients_due, to_broker_.next_due(), to_clients_.next_due()});
  }
  return std::nullopt;
}

void World::set_clock(RunTime now) {
  event_log.now = now;
  clients.follow_clock();
  server.follow_clock();
}

}  // namespace ternmq::simulation
