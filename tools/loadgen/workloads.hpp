// The kinds of load, and what each reports.
#pragma once
#include <chrono>
#include <cstdint>
#include <string>

#include "loadgen/client.hpp"
#include "loadgen/meter.hpp"

namespace ternmq::load {

// For a broker that accepts a connection and then says nothing.
inline constexpr std::chrono::seconds setup_limit{60};

// Each publisher has a topic and subscribers of its own.
struct FlowPlan {
  std::uint32_t publishers = 1;
  std::uint32_t subscribers_each = 1;
  std::uint32_t payload_bytes = 64;
  std::uint32_t window = 1000;  // Messages of one publisher that are not yet delivered and acknowledged.
  std::uint32_t qos = 0;
  double seconds = 5;
  std::string topic_prefix = "devices/load";
};

struct FlowResult {
  Usage usage;
  std::uint64_t published = 0;
  std::uint64_t delivered = 0;
  std::uint64_t lost = 0;
  std::uint64_t duplicated = 0;
  std::uint64_t reordered = 0;
  std::uint64_t corrupted = 0;
  std::uint64_t unacknowledged = 0;
};

struct ConnectionResult {
  Usage usage;
  std::uint64_t connections = 0;
  Usage while_idle;
};

FlowResult run_flows(Loop& loop, mqtt::Version version, const FlowPlan& plan, pid_t broker);
// Each client connects in full, waits for CONNACK and leaves.
ConnectionResult run_handshakes(Loop& loop, std::uint32_t at_once, double seconds, pid_t broker);
// The clients connect and stay. They are then idle for `seconds`.
ConnectionResult run_idle(Loop& loop, std::uint32_t count, double seconds, pid_t broker);

}  // namespace ternmq::load
