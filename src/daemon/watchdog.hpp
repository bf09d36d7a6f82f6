// Detects a hung shard. It counts its own checks instead of elapsed time, so suspending the process does not trip it.
#pragma once
#include <pthread.h>

#include <optional>
#include <string>
#include <vector>

#include "broker/state/shared_state.hpp"

namespace ternmq::host {

class Watchdog {
 public:
  // A limit of zero disables it.
  Watchdog(broker::SharedState& shared, Duration limit) : shared_(shared), limit_(limit) {}

  // For each shard, in order.
  void watch(pthread_t thread);
  [[nodiscard]] Duration period() const;
  // Call once per period. Returns a description of the hang, if there is one.
  [[nodiscard]] std::optional<std::string> find_hang();

 private:
  struct Watched {
    clockid_t clock = 0;
    std::uint64_t turns = 0;
    Duration cpu_time{};
    // CPU time and elapsed time in the current turn.
    Duration has_run{};
    Duration has_lasted{};
  };

  broker::SharedState& shared_;
  Duration limit_;
  std::vector<Watched> shards_;
};

}  // namespace ternmq::host
