// The broker's figures, once for `$SYS`, the console and Prometheus. Any shard can gather them.
#pragma once
#include <string>
#include <vector>

#include "broker/model/counters.hpp"

namespace ternmq::broker {

struct Core;

// One whose name ends in _total only rises.
struct Figure {
  struct Sample {
    std::string label;  // Empty for a figure that has one value.
    std::uint64_t value = 0;
  };

  std::string_view name;
  std::string_view help;
  std::string_view label_name;
  std::vector<Sample> samples;
};

using Figures = std::vector<Figure>;

[[nodiscard]] Figures gather_figures(const Core& core);
[[nodiscard]] std::uint64_t sum_over_shards(const Core& core, Counter Counters::* counter);
[[nodiscard]] std::uint64_t count_drops(const Core& core, std::size_t reason);

// Why the broker cannot do all that it should. Empty if it can.
[[nodiscard]] std::string_view trouble_of(const Core& core);

[[nodiscard]] std::string to_json(const Figures& figures);
[[nodiscard]] std::string to_prometheus(const Figures& figures);

}  // namespace ternmq::broker
