// A check of dynamic security. The arguments are the numbers of clients, of roles, and of the clients that are busy.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <random>

#include "base/assert.hpp"
#include "broker/auth/dynamic_authorizer.hpp"

namespace ternmq::broker {
namespace {

using namespace config::dynsec;

std::string client_name(std::int64_t number) { return fmt::format("sensor-{:06}", number); }

// Each client has its site's role, which is asked first, and a group whose role decides.
Data fleet_of(std::int64_t clients, std::int64_t roles) {
  Data data;
  data.roles["device"].acls = {{AclType::send, "devices/%u/#", 0, true}};
  data.groups["devices"].roles = {{"device"}};
  for (std::int64_t role = 1; role < roles; ++role) {
    data.roles[fmt::format("site-{}", role)].acls = {{AclType::send, fmt::format("sites/{:04}/alarm", role), 1, false},
                                                     {AclType::send, fmt::format("sites/{:04}/#", role), 0, true}};
  }
  for (std::int64_t client = 0; client < clients; ++client) {
    data.clients[client_name(client)] = {.roles = {{fmt::format("site-{}", 1 + client % (roles - 1))}},
                                         .groups = {{"devices"}}};
  }
  return data;
}

void check_dynamic_security(benchmark::State& state) {
  const Snapshot snapshot(fleet_of(state.range(0), state.range(1)));
  std::mt19937 random(1);
  std::vector<std::pair<std::string, std::string>> publishes;
  for (std::int64_t busy = 0; busy < state.range(2); ++busy) {
    const std::string name = client_name(static_cast<std::int64_t>(random() % state.range(0)));
    publishes.emplace_back(name, fmt::format("devices/{}/telemetry", name));
  }
  DynamicAuthorizer authorizer;
  std::size_t next = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    const auto& [name, topic] = publishes[next++ % publishes.size()];
    const auto verdict = authorizer.check(snapshot, {name, name, 0, config::Role::device, false}, Action::send, topic);
    TERNMQ_ASSERT(verdict && verdict->allows);
  }
}

BENCHMARK(check_dynamic_security)->Args({10, 10, 100'000})->Args({100'000, 1000, 10})->Args({100'000, 1000, 100'000});

}  // namespace
}  // namespace ternmq::broker
