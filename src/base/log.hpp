// The log's front end: levels, formatting, and a rate limit for lines that clients can provoke.
#pragma once
#include <fmt/core.h>

#include <cstdint>
#include <string_view>
#include <utility>

#include "base/pinned.hpp"
#include "base/time.hpp"

namespace ternmq {

enum class LogLevel : std::uint8_t { debug, info, notice, warning, error };

// Called from every shard, so it never waits for the destination.
class LogSink : Pinned {
 public:
  virtual ~LogSink() = default;
  [[nodiscard]] virtual bool wants(LogLevel level) const = 0;
  virtual void write(LogLevel level, std::string_view line) = 0;
  // Lines dropped since startup because a destination was too slow or failed, counted once for each such destination.
  [[nodiscard]] virtual std::uint64_t lines_left_out() const { return 0; }

  // Text from a client or a file must go through `quote` first.
  template <typename... Args>
  void print(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
    if (wants(level)) {
      write(level, fmt::format(format, std::forward<Args>(args)...));
    }
  }
};

// Passes a burst of warnings, then a few a second, and says how many it left out.
class ThrottledLog {
 public:
  explicit ThrottledLog(LogSink& sink) : sink_(&sink) {}

  // `make_line` runs only for a line that will be written.
  template <typename MakeLine>
  void warn(RunTime now, MakeLine make_line) {
    if (take_token(now)) {
      write(make_line());
    }
  }

 private:
  bool take_token(RunTime now);
  void write(std::string_view line);

  LogSink* sink_;
  RunTime paid_until_;
  std::uint64_t left_out_ = 0;
};

}  // namespace ternmq
