#include "loadgen/report.hpp"

#include <nlohmann/json.hpp>

#include "base/json.hpp"

namespace ternmq::load {
namespace {

using Report = nlohmann::ordered_json;

// At an unlimited rate each side sometimes waits for the other, so the busier one counts as the bottleneck.
bool was_bottleneck(const Usage& usage, bool floods) {
  const double share = usage.own_busy_share;
  return share >= 0.9 || (floods && usage.broker_cpu_s && share > std::max(0.5, *usage.broker_cpu_s / usage.seconds));
}

template <typename Number>
void add_if_known(Report& report, const char* key, const std::optional<Number>& value) {
  if (value) {
    report[key] = *value;
  }
}

void add_counts(Report& report, const Result& result) {
  if (const std::optional<Tally>& tally = result.messages) {
    report["published"] = tally->published;
    report["delivered"] = tally->delivered;
    report["lost"] = tally->lost;
    report["duplicated"] = tally->duplicated;
    report["reordered"] = tally->reordered;
    report["corrupted"] = tally->corrupted;
    report["unacknowledged"] = tally->unacknowledged;
  } else {
    report["connections"] = result.connections;
    report["resumed"] = result.resumed;
  }
  add_if_known(report, "unsent", result.unsent);
  add_if_known(report, "retries", result.retries);
  add_if_known(report, "attempts", result.attempts);
}

Report make_report(const Heading& heading, const Result& result) {
  Report report;
  report["workload"] = heading.workload;
  report["transport"] = heading.transport;
  add_counts(report, result);
  const Usage& usage = result.usage;
  const std::string unit = result.messages ? "message" : "connection";
  const auto count = static_cast<double>(result.messages ? result.messages->delivered : result.connections);
  report["seconds"] = usage.seconds;
  report[unit + "s_per_second"] = count / usage.seconds;
  if (!result.latencies.empty()) {
    for (const auto& [name, share] :
         {std::pair{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p999", 0.999}, {"max", 1}}) {
      report["latency_us"][name] = static_cast<double>(result.latencies.quantile(share).count()) / 1e3;
    }
  }
  report["load_cpu_share"] = usage.own_cpu_s / usage.seconds;
  report["load_was_bottleneck"] = was_bottleneck(usage, heading.floods);
  if (usage.broker_cpu_s) {
    report["broker_cpu_share"] = *usage.broker_cpu_s / usage.seconds;
  }
  if (usage.broker_cpu_s && count > 0) {
    report["broker_cpu_us_per_" + unit] = *usage.broker_cpu_s * 1e6 / count;
  }
  if (usage.broker_thread_cpu_s && count > 0) {
    report["broker_thread_cpu_us_per_" + unit] = *usage.broker_thread_cpu_s * 1e6 / count;
  }
  add_if_known(report, "broker_resident_bytes", result.broker_resident_bytes);
  if (result.broker_growth_bytes) {
    report["broker_bytes_per_connection"] = std::llround(static_cast<double>(*result.broker_growth_bytes) / count);
    report["broker_cpu_us_per_idle_second"] = *result.while_idle->broker_cpu_s * 1e6 / result.while_idle->seconds;
  }
  return report;
}

void print_rows(const Report& report, const std::string& prefix) {
  for (const auto& [name, value] : report.items()) {
    if (value.is_object()) {
      print_rows(value, name + " ");
    } else if (value.is_number_float()) {
      fmt::print("{:30} {:.3f}\n", prefix + name, value.get<double>());
    } else {
      fmt::print("{:30} {}\n", prefix + name, value.is_string() ? value.get<std::string>() : to_json_text(value));
    }
  }
}

}  // namespace

void print_report(const Heading& heading, const Result& result, bool as_json) {
  const Report report = make_report(heading, result);
  if (as_json) {
    fmt::print("{}\n", to_json_text(report));
    return;
  }
  print_rows(report, "");
  if (was_bottleneck(result.usage, heading.floods)) {
    fmt::print(
        "\nternmq-load was the bottleneck, so the broker can do more. Give it more --threads, on CPUs of their own.\n");
  }
}

}  // namespace ternmq::load
