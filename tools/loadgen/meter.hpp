// Measures the time, and the broker's CPU time and memory, across one phase of a run.
#pragma once
#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace ternmq::load {

struct Usage {
  double seconds = 0;
  double own_cpu_s = 0;
  std::optional<double> broker_cpu_s;  // User and system time, over all its threads.
  std::optional<std::int64_t> broker_resident_bytes;
};

// The broker's figures need its process id, and 0 leaves them out.
Usage read_usage(pid_t broker);
Usage operator-(const Usage& after, const Usage& before);

}  // namespace ternmq::load
