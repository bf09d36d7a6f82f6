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

// One per process at a time. The destructor and the crash handler wait up to two seconds for queued lines. After the
// first second, a slow destination gets only the last lines.
class DaemonLog final : public LogSink {
 public:
  explicit DaemonLog(config::Logging settings);
  ~DaemonLog() override;

  // Opens the destinations, or reopens them after log rotation. On failure the old ones stay in use. Waits up to two
  // seconds for the file; a slower open finishes in the background.
  [[nodiscard]] std::expected<void, std::string> open();
  // The same without waiting, for use on a shard. A file that cannot be opened is reported in the log.
  [[nodiscard]] std::expected<void, std::string> open(const config::Logging& settings);
  // The process is about to restart without a clean exit, so from here on each error line flushes the log.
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
