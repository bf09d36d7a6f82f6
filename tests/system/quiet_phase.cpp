#include "system/scenario.hpp"

namespace ternmq::simulation {
namespace {

// A worker that failed too often is not restarted for a minute, and TCP may have backed off as long.
constexpr Duration quiet_phase_timeout = 5min;
// Longer than the broker waits before it asks storage again.
constexpr Duration quiet_phase_silence = 1500ms;

// `find_obstacle` says what is still missing, or nothing.
void await(World& world, const std::function<std::string()>& find_obstacle) {
  const RunTime end = world.event_log.now + quiet_phase_timeout;
  for (Duration pause = 20ms; !world.event_log.has_failed(); pause = std::min<Duration>(2 * pause, 8s)) {
    const std::string obstacle = find_obstacle();
    if (obstacle.empty()) {
      return;
    }
    if (world.event_log.now > end) {
      world.event_log.fail("long after the last fault, {}", obstacle);
    }
    world.run_for(pause);
  }
}

// Every client is connected, has all that it is owed, and gets nothing more.
void await_rest(World& world) {
  const RunTime start = world.event_log.now;
  RunTime well_since = start;
  for (const auto& device : world.devices) {
    if (!device->has_retired()) {
      device->skip_delays();
    }
  }
  await(world, [&]() -> std::string {
    const RunTime now = world.event_log.now;
    if (!world.server.is_running() || !world.server.is_well() || world.server.is_reloading()) {
      well_since = now;
      return "the broker is not well";
    }
    for (const auto& device : world.devices) {
      if (!device->has_retired() && (!device->is_at_rest_since(well_since) ||
                                     now < std::max(well_since, device->last_delivery_at()) + quiet_phase_silence)) {
        return fmt::format("client {} has not come to rest", device->number);
      }
    }
    return world.model.find_undelivered();
  });
}

// Some clients cannot finish while the disk is full: a new session is refused, and so is each try of an MQTT 3 message.
void restart_and_drain_on_full_disk(World& world) {
  Server& server = world.server;
  if (!server.keeps_disk_full()) {
    return;
  }
  const auto await_full = [&] {
    await(world,
          [&] { return server.is_running() && server.is_full() ? "" : "the broker does not run on a full disk"; });
  };
  await_full();
  if (!world.event_log.has_failed()) {
    server.cut_power();
  }
  const RunTime start = world.event_log.now;
  await_full();
  std::ranges::for_each(world.devices, &Device::skip_delays);
  world.run_for(2s);
  await(world, [&]() -> std::string {
    for (const auto& device : world.devices) {
      if (std::string undelivered =
              device->is_at_rest_since(start) ? world.model.find_own_undelivered(device->number) : "";
          !undelivered.empty()) {
        return undelivered;
      }
    }
    return {};
  });
  for (const auto& device : world.devices) {
    world.event_log.count("queue drained on a full disk", device->last_delivery_at() > start ? 1 : 0);
  }
  server.keep_disk_full(false);
}

void retire_all(World& world) {
  for (const auto& device : world.devices) {
    if (device->is_online()) {
      device->retire();
    }
  }
  await(world, [&] {
    return std::ranges::all_of(world.devices, &Device::has_retired) ? "" : "a client cannot end its session";
  });
}

void probe(World& world) {
  for (const auto& device : world.devices) {
    device->publish({.topic = world.rng.one_of(plain_topics), .payload = "probe", .meets_no_fault = true});
  }
  await_rest(world);
  if (!world.event_log.has_failed()) {
    world.model.count_owed_deliveries();
  }
}

void audit_and_clear_retained(World& world) {
  Device& auditor = world.add_device(identity_count - 1);
  await(world, [&] { return auditor.is_online() ? "" : "a new client cannot log in"; });
  if (world.event_log.has_failed()) {
    return;
  }
  auditor.subscribe("r/#", 1);
  await_rest(world);
  for (const char* const topic : retained_topics) {
    world.model.audit_retained(auditor.number, topic);
    auditor.publish({.topic = topic, .qos = 1, .retain = true});
  }
  await_rest(world);
}

void expect_no_state(World& world) {
  await(world, [&] { return world.server.find_leftover(); });
  if (!world.event_log.has_failed()) {
    world.server.expect_no_drops();
  }
  if (!world.event_log.has_failed() && world.server.has_disk() && world.rng.percent(25)) {
    world.run_for(1s);  // Records that nobody awaits are written with a delay.
    world.server.expect_empty_disk();
  }
}

}  // namespace

void run_quiet_phase(World& world) {
  world.event_log.trace("the faults end");
  world.set_path({.delay = 100us});
  world.cut_cable({});
  world.server.stop_faults();
  for (const auto stage : {restart_and_drain_on_full_disk, await_rest, probe, retire_all, audit_and_clear_retained,
                           retire_all, expect_no_state}) {
    if (!world.event_log.has_failed()) {
      stage(world);
    }
  }
}

}  // namespace ternmq::simulation
