// A whole shard with no kernel under it.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <random>

#include "memory_machine.hpp"
#include "mqtt/encode.hpp"

namespace ternmq::bench {
namespace {

constexpr std::int64_t batch_messages = 200;

void add_message(Buffer& batch, std::string_view topic) {
  constexpr std::array<std::uint8_t, 64> payload{};
  TERNMQ_ASSERT(mqtt::encode_publish_head(batch, {}, {topic, {}, payload.size()}));
  batch.append(payload);
}

// Publishes the batches in turn. Each must come out `copies` times.
void relay(benchmark::State& state, MemoryMachine& machine, const std::vector<Buffer>& batches, std::int64_t copies) {
  const Socket publisher = machine.connect();
  std::size_t sent_bytes = 0;
  machine.on_output = [&](Socket /*socket*/, Bytes bytes) { sent_bytes += bytes.size(); };
  std::size_t next = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    const Buffer& batch = batches[next++ % batches.size()];
    machine.receive(publisher, batch.bytes());
    machine.turn();
    if (std::exchange(sent_bytes, 0) != batch.size() * copies) {
      state.SkipWithError("not every message was delivered");
      break;
    }
  }
  state.SetItemsProcessed(state.iterations() * batch_messages * copies);
}

// One publisher, whose messages take turns among some topics.
void route_messages(benchmark::State& state) {
  Site site(Site::open_listener(), 1);
  MemoryMachine machine(site, 0);
  for (std::int64_t i = 0; i < state.range(0); ++i) {
    machine.subscribe(machine.connect(), "devices/+/telemetry");
  }
  std::vector<Buffer> batches(1);
  for (std::int64_t i = 0; i < batch_messages; ++i) {
    add_message(batches.front(), fmt::format("devices/sensor-{}/telemetry", 4711 + i % state.range(1)));
  }
  relay(state, machine, batches, state.range(0));
}

// Each topic is new to the route cache, and passes an access rule on the way in and out.
void route_unknown_topics(benchmark::State& state) {
  config::Listener listener = Site::open_listener();
  listener.policy = std::make_shared<config::Policy>(
      config::Policy{.everyone = {{.publish = true, .subscribe = true, .pattern = "devices/#"}}});
  Site site(listener, 1);
  MemoryMachine machine(site, 0);
  std::array<Socket, 16> subscribers{};
  std::ranges::generate(subscribers, [&] { return machine.connect(); });
  for (std::int64_t device = 0; device < state.range(); ++device) {
    machine.subscribe(subscribers[device % subscribers.size()], fmt::format("devices/sensor-{}/+", device));
  }
  std::mt19937 random(1);
  std::vector<Buffer> batches(5 * state.range() / batch_messages);
  for (Buffer& batch : batches) {
    for (std::int64_t i = 0; i < batch_messages; ++i) {
      add_message(batch, fmt::format("devices/sensor-{}/reading-{}", random() % state.range(), random() % 1000));
    }
  }
  relay(state, machine, batches, 1);
}

BENCHMARK(route_messages)->ArgNames({"subscribers", "topics"})->ArgsProduct({{1, 100}, {1, 20}});
BENCHMARK(route_unknown_topics)->ArgName("filters")->Arg(5000)->Arg(200'000);

}  // namespace
}  // namespace ternmq::bench
