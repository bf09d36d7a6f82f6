// Measures the time, and both sides' CPU time, across one phase of a run.
#pragma once
#include <cstdint>
#include <optional>
#include <vector>

#include "loadgen/worker_pool.hpp"

namespace ternmq::load {

struct Usage {
  double seconds = 0;
  double own_cpu_s = 0;
  // The CPU share of our busiest thread, or the mean over the usable CPUs if that is higher.
  double own_busy_share = 0;
  std::optional<double> broker_cpu_s;  // User and system time, over all its threads.
  std::optional<double> broker_thread_cpu_s;
};

class UsageMeter {
 public:
  explicit UsageMeter(WorkerPool& workers);

  [[nodiscard]] Usage read() const;

 private:
  WorkerPool& workers_;
  std::optional<double> broker_cpu_s_;
  std::optional<double> broker_thread_cpu_s_;
  std::vector<double> own_cpu_s_;
  Clock::time_point start_ = Clock::now();
};

// Empty if `process` is 0.
std::optional<std::int64_t> resident_bytes(pid_t process);

}  // namespace ternmq::load
