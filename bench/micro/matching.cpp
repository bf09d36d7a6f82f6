// Matching with no route cache. The argument is the number of filters.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "broker/model/topic_tree.hpp"

namespace ternmq::broker {
namespace {

struct Wanted {
  bool is_wanted = false;
  [[nodiscard]] bool empty() const { return !is_wanted; }
};

// Each device has a filter of its own, and two services watch them all.
void match_topic(benchmark::State& state) {
  std::mt19937 random(1);
  KeyedHash hash;
  std::ranges::generate(hash.key, [&] { return static_cast<std::uint8_t>(random()); });
  TopicTree<Wanted> tree(hash);
  tree.find_or_add("devices/#").value->is_wanted = true;
  tree.find_or_add("devices/+/telemetry").value->is_wanted = true;
  std::vector<std::string> topics;
  for (std::int64_t device = 0; device < state.range(); ++device) {
    tree.find_or_add(fmt::format("devices/sensor-{}/cmd/#", device)).value->is_wanted = true;
    topics.push_back(fmt::format("devices/sensor-{}/cmd/reboot", random() % state.range()));
  }
  std::size_t next = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    tree.match(topics[next++ % topics.size()], [](const Wanted& wanted) { benchmark::DoNotOptimize(&wanted); });
  }
}

BENCHMARK(match_topic)->Arg(1000)->Arg(100'000)->Arg(1'000'000);

}  // namespace
}  // namespace ternmq::broker
