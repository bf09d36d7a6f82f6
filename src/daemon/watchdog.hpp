// Finds a shard that has hung. It counts its own looks and no clock's time, so a stopped process is never blamed.
#pragma once
#include <pthread.h>

#include <optional>
#include <string>
#include <vector>

#include "broker/state/shared_state.hpp"

namespace ternmq::host {

class Watchdog {
 public:
  // A limit of zero finds nothing.
  Watchdog(broker::SharedState& shared, Duration limit) : shared_(shared), limit_(limit) {}

  // For each shard, in order.
  void watch(pthread_t thread);
  [[nodiscard]] Duration period() const;
  // Once in each period. Says what has hung.
  [[nodiscard]] std::optional<std::string> look();

 private:
  struct Watched {
    clockid_t clock = 0;
    std::uint64_t turns = 0;
    Duration cpu_time{};
    // In the turn that has not ended.
    Duration has_run{};
    Duration has_lasted{};
  };

  broker::SharedState& shared_;
  Duration limit_;
  std::vector<Watched> shards_;
};

}  // namespace ternmq::host
