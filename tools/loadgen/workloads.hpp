// The kinds of load, and what each reports.
#pragma once
#include <cstdint>
#include <optional>

#include "loadgen/layout.hpp"
#include "loadgen/usage_meter.hpp"

namespace ternmq::load {

// With no delivery for this long after the last publish, the rest counts as lost.
inline constexpr Seconds drain_timeout{3};

struct Plan {
  Shape shape;
  std::uint32_t payload_bytes = 64;
  std::uint32_t window = 1000;  // Messages of one publisher that are not yet delivered and acknowledged.
  std::uint32_t qos = 0;
  double rate = 0;            // Messages a second from all publishers. With 0 they flood.
  bool is_scattered = false;  // Each publisher has a random place in the schedule's period.
  double p99_limit_ms = 0;    // If not 0, `rate` is only where the search for the highest rate starts.
  bool has_properties = false;
  bool one_per_write = false;
  std::uint32_t stuck = 0;  // `stuck` and `slow` count extra subscribers: see `SlowSubscriber`.
  std::uint32_t slow = 0;

  std::uint32_t connections = 1000;
  std::uint32_t warm_up_connections = 0;
  bool resumes = false;
  bool subscribes = false;

  double warm_up_s = 0;
  double seconds = 5;
};

struct Result {
  Usage usage;
  Histogram latencies;
  std::optional<std::int64_t> broker_resident_bytes;

  std::optional<Tally> messages;
  std::optional<std::uint64_t> unsent;  // Due by the schedule, but held back by the window.

  std::uint64_t connections = 0;
  std::uint64_t resumed = 0;
  std::optional<std::uint64_t> retries;
  std::optional<std::uint64_t> attempts;
  std::optional<std::int64_t> broker_growth_bytes;
  std::optional<Usage> while_idle;
};

// Publishers and subscribers, as `plan.shape` lays them out.
Result run_flows(WorkerPool& workers, const Plan& plan);
// Stores retained messages, has the subscribers fetch all of them again and again, and removes them.
Result run_retained(WorkerPool& workers, const Plan& plan);
// `plan.connections` clients each connect, wait for CONNACK and disconnect, over and over.
Result run_handshakes(WorkerPool& workers, const Plan& plan);
// `plan.rate` new clients a second connect, and disconnect after CONNACK or a timeout.
Result run_surge(WorkerPool& workers, const Plan& plan);
// All clients lose their connections and reconnect at once, repeatedly.
Result run_storm(WorkerPool& workers, const Plan& plan);
// The clients connect and stay. They are then idle for `plan.seconds`.
Result run_idle(WorkerPool& workers, const Plan& plan);

}  // namespace ternmq::load
