#include "daemon/watchdog.hpp"

#include <ctime>

#include "daemon/log/daemon_log.hpp"

namespace ternmq::host {

using namespace std::chrono_literals;

void Watchdog::watch(pthread_t thread) { pthread_getcpuclockid(thread, &shards_.emplace_back().clock); }

Duration Watchdog::period() const { return limit_ == 0s ? 5s : std::min<Duration>(limit_ / 6, 5s); }

std::optional<std::string> Watchdog::find_hang() {
  // A blocked shard gets longer than a spinning one, since it may only be waiting for swap.
  constexpr int blocked_limit_factor = 4;
  for (ShardIndex index = 0; index < shards_.size() && limit_ != 0s; ++index) {
    Watched& shard = shards_[index];
    timespec reading{};
    clock_gettime(shard.clock, &reading);
    const Duration cpu_time = reading.tv_sec * 1s + reading.tv_nsec * 1ns;
    // A guest's kernel may charge a thread for the time that its vCPU was stopped.
    shard.has_run += std::min(cpu_time - std::exchange(shard.cpu_time, cpu_time), period());
    shard.has_lasted += period();
    const std::uint64_t turns = shared_.counters[index].turns.read();
    if (std::exchange(shard.turns, turns) != turns || turns == 0 || shared_.wake_flag(index).is_asleep) {
      shard.has_run = shard.has_lasted = {};
    } else if (shard.has_run >= limit_) {
      DaemonLog::expect_restart();
      return fmt::format("shard {} has run for {} s without finishing a turn", index, shard.has_run / 1s);
    } else if (shard.has_lasted >= blocked_limit_factor * limit_) {
      DaemonLog::expect_restart();
      return fmt::format("shard {} has been blocked for {} s", index, shard.has_lasted / 1s);
    }
  }
  return std::nullopt;
}

}  // namespace ternmq::host
