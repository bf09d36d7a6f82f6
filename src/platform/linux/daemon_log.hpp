// The daemon's log, on spdlog.
#pragma once
#include <expected>
#include <memory>
#include <mutex>
#include <string>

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

  [[nodiscard]] bool wants(LogLevel level) const override;
  void write(LogLevel level, std::string_view line) override;

 private:
  config::Logging settings_;
  std::mutex mutex_;
  std::unique_ptr<spdlog::logger> logger_;
};

}  // namespace ternmq::host
