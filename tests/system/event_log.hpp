// One run's clock and record: its trace, a digest of all that happened, its coverage counts, and its first failure.
#pragma once
#include <fmt/core.h>

#include <chrono>
#include <functional>
#include <string>

#include "base/time.hpp"
#include "system/coverage_points.hpp"

namespace ternmq::simulation {

class EventLog {
 public:
  explicit EventLog(bool traces) : traces_(traces) {}

  template <typename... Args>
  void trace(fmt::format_string<Args...> format, Args&&... args) const {
    if (traces_) {
      print(fmt::format(format, std::forward<Args>(args)...));
    }
  }

  // The run ends at its next step, since the broker's code cannot be unwound.
  template <typename... Args>
  void fail(fmt::format_string<Args...> format, Args&&... args) {
    if (!has_failed()) {
      failure = fmt::format(format, std::forward<Args>(args)...);
      trace("FAILED: {}", failure);
    }
  }
  [[nodiscard]] bool has_failed() const { return !failure.empty(); }

  void count(CoveragePoint point, std::uint64_t times = 1) { tallies[point.index] += times; }

  void absorb(std::string_view bytes) {
    digest = (digest ^ std::hash<std::string_view>{}(bytes)) * 0x100'0000'01B3 + now.time_since_epoch().count();
  }

  RunTime now;
  std::uint64_t digest = 0;
  Tallies tallies{};
  std::string failure;

 private:
  void print(const std::string& line) const {
    fmt::print("{:11.6f} {}\n", std::chrono::duration<double>(now.time_since_epoch()).count(), line);
  }

  bool traces_;
};

}  // namespace ternmq::simulation
