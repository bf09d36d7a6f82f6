// Logs a line of counters for each shard: every minute while frames arrive, and every second at the debug level.
#pragma once
#include <string>

#include "base/log.hpp"
#include "net/wire/counters.hpp"
#include "platform/machine.hpp"

namespace ternmq::unikernel {

class Status {
 public:
  Status(ShardIndex shard, LogSink& log, RunTime now);

  [[nodiscard]] RunTime next_deadline() const { return due_; }
  void report(RunTime now, const net::Counters& counters, std::uint64_t unforwarded_frames);

 private:
  ShardIndex shard_;
  LogSink& log_;
  Duration period_;
  RunTime due_;
  std::uint64_t frames_at_last_report_ = 0;
};

}  // namespace ternmq::unikernel
