// The broker's figures, once for `$SYS`, the console and Prometheus. Any shard can gather them.
#pragma once
#include <string>
#include <vector>

#include "broker/model/counters.hpp"

namespace ternmq::broker {

struct Core;

// One whose name ends in _total only rises.
struct Metric {
  struct Sample {
    std::string label;  // Empty for a figure that has one value.
    std::uint64_t value = 0;
  };

  std::string_view name;
  std::string_view help;
  std::string_view label_name;
  std::vector<Sample> samples;
};

using Metrics = std::vector<Metric>;

[[nodiscard]] Metrics gather_metrics(const Core& core);
[[nodiscard]] std::uint64_t sum_over_shards(const Core& core, Counter Counters::* counter);
[[nodiscard]] std::uint64_t count_drops(const Core& core, std::size_t reason);

// Why the broker cannot do all that it should. Empty if it can.
[[nodiscard]] std::string_view health_problem(const Core& core);

[[nodiscard]] std::string to_json(const Metrics& figures);
[[nodiscard]] std::string to_prometheus(const Metrics& figures);

}  // namespace ternmq::broker
