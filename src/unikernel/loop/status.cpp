#include "unikernel/loop/status.hpp"

#include <numeric>

#include "unikernel/runtime/allocation.hpp"

namespace ternmq::unikernel {

using namespace std::chrono_literals;

Status::Status(ShardIndex shard, LogSink& log, RunTime now)
    : shard_(shard), log_(log), period_(log.wants(LogLevel::debug) ? 1s : 60s), due_(now + period_) {}

void Status::report(RunTime now, const net::Counters& counters, std::uint64_t unforwarded_frames) {
  due_ = now + period_;
  const bool has_news = std::exchange(frames_at_last_report_, counters.frames_received) != counters.frames_received;
  if (!has_news && !log_.wants(LogLevel::debug)) {
    return;
  }
  const std::uint64_t foreign =
      counters.dropped(net::Fault::not_for_us) + counters.dropped(net::Fault::unknown_protocol);
  log_.print(LogLevel::info,
             "shard {}: connections={} frames_in={} frames_out={} bad_frames={} ignored={} cookies={} retransmitted={} "
             "ring_full={}; machine: unforwarded={} used_kib={} free_kib={}",
             shard_, counters.connections, counters.frames_received, counters.frames_sent,
             std::reduce(counters.faults.begin(), counters.faults.end()) - foreign, counters.ignored,
             counters.cookies_sent, counters.retransmissions, counters.ring_refusals, unforwarded_frames,
             (heap().total_bytes() - heap().free_bytes()) / kib, heap().free_bytes() / kib);
}

}  // namespace ternmq::unikernel
