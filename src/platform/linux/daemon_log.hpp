// The daemon's log, on spdlog.
#pragma once
#include <atomic>
#include <expected>
#include <memory>
#include <mutex>
#include <string>

#include "base/log_ring.hpp"
#include "config/config.hpp"

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming)
}

namespace ternmq::host {

class DaemonLog final : public LogSink {
 public:
  explicit DaemonLog(config::Logging settings);
  ~DaemonLog() override;

  // Opens the destinations, or opens them anew after a log file was renamed. On failure the old ones stay.
  [[nodiscard]] std::expected<void, std::string> open();
  [[nodiscard]] std::expected<void, std::string> open(const config::Logging& settings);
  [[nodiscard]] std::vector<LogLine> latest(std::uint64_t after, std::size_t count);

  [[nodiscard]] bool wants(LogLevel level) const override;
  void write(LogLevel level, std::string_view line) override;

 private:
  std::atomic<unsigned> wanted_levels_;
  std::mutex mutex_;
  config::Logging settings_;
  LogRing ring_;
  std::unique_ptr<spdlog::logger> logger_;
};

}  // namespace ternmq::host
