// The daemon's log. Each destination has a bounded queue and a thread, so that a slow one delays only itself.
#pragma once
#include <atomic>
#include <expected>
#include <memory>
#include <string>

#include "base/log_ring.hpp"
#include "config/model/config.hpp"

namespace ternmq::host {

class LogWriters;

// A process has one at a time. Its end, and a crash, wait up to two seconds for what is queued. After one, a slow
// destination gets only the last lines.
class DaemonLog final : public LogSink {
 public:
  explicit DaemonLog(config::Logging settings);
  ~DaemonLog() override;

  // Opens the destinations, or opens them anew after a log file was renamed. On failure the old ones stay.
  // It waits up to two seconds for the file. One that takes longer is opened when it answers.
  [[nodiscard]] std::expected<void, std::string> open();
  // The same for a shard, so it does not wait: a file that cannot be opened is reported in the log.
  [[nodiscard]] std::expected<void, std::string> open(const config::Logging& settings);
  // The process is about to be replaced with no clean exit, so from now on each error waits as the exit does.
  static void expect_restart();
  [[nodiscard]] std::vector<LogLine> latest(std::uint64_t after, std::size_t count);

  [[nodiscard]] bool wants(LogLevel level) const override;
  void write(LogLevel level, std::string_view line) override;
  [[nodiscard]] std::uint64_t lines_left_out() const override;

 private:
  std::atomic<unsigned> wanted_levels_;
  std::shared_ptr<LogWriters> writers_;  // A thread that is stuck in a write outlives the log.
};

}  // namespace ternmq::host
