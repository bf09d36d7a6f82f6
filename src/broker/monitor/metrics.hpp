// The broker's metrics, shared by `$SYS`, the console and Prometheus. Any shard can gather them.
#pragma once
#include <string>
#include <vector>

#include "base/json.hpp"
#include "base/pinned.hpp"
#include "broker/model/counters.hpp"

namespace ternmq::broker {

class JournalWriter;
class MemoryBudget;
class QueueWarnings;
struct ShardContext;

// A counter if its name ends in _total, and otherwise a gauge.
struct Metric {
  struct Sample {
    std::string label;  // Empty for a metric that has one value.
    std::uint64_t value = 0;
  };

  std::string_view name;
  std::string_view help;
  std::string_view label_name;
  std::vector<Sample> samples;
};

using Metrics = std::vector<Metric>;

class MetricsSource : Pinned {
 public:
  MetricsSource(ShardContext& context, JournalWriter& journal, MemoryBudget& memory_budget,
                QueueWarnings& queue_warnings)
      : context_(context), journal_(journal), memory_budget_(memory_budget), queue_warnings_(queue_warnings) {}

  [[nodiscard]] Metrics gather() const;
  [[nodiscard]] std::string prometheus_text() const;
  // Why the broker is unhealthy. Empty if it is healthy.
  [[nodiscard]] std::string_view health_problem() const;

 private:
  ShardContext& context_;
  JournalWriter& journal_;
  MemoryBudget& memory_budget_;
  QueueWarnings& queue_warnings_;
};

[[nodiscard]] std::uint64_t sum_over_shards(const ShardContext& context, Counter Counters::* counter);
[[nodiscard]] std::uint64_t count_drops(const ShardContext& context, std::size_t reason);

[[nodiscard]] Json to_json(const Metrics& metrics);
[[nodiscard]] std::string to_prometheus(const Metrics& metrics);

}  // namespace ternmq::broker
