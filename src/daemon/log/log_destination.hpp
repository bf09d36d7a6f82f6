// One place that the daemon's log goes to. Opening it and writing to it can block for any length of time.
#pragma once
#include <expected>
#include <memory>
#include <span>
#include <string>

#include "base/log_ring.hpp"
#include "config/model/config.hpp"
#include "daemon/os/descriptor.hpp"

namespace ternmq::host {

enum class LogTarget : std::uint8_t { standard_error, standard_output, syslog, file };

// It uses no stdio stream, whose lock a blocked writer would hold against the process's exit.
class LogDestination {
 public:
  [[nodiscard]] static std::expected<LogDestination, std::string> open(LogTarget target,
                                                                       const config::Logging& settings);

  // Returns how many of the lines it could not write.
  [[nodiscard]] std::size_t write(std::span<const LogLine> lines) const;

 private:
  LogDestination(LogTarget target, config::Logging settings) : target_(target), settings_(std::move(settings)) {}

  [[nodiscard]] std::size_t write_text(std::string_view text) const;

  LogTarget target_;
  config::Logging settings_;
  Descriptor file_;
};

}  // namespace ternmq::host
