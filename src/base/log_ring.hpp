// The log's latest lines, for operators who have no shell. Its owner does the locking.
#pragma once
#include <array>
#include <string>
#include <vector>

#include "base/containers/ring_queue.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace ternmq {

inline constexpr std::array<std::string_view, 5> log_level_names{"debug", "info", "notice", "warning", "error"};

struct LogLine {
  std::uint64_t number = 0;  // From 1.
  StoredTime at = 0;
  LogLevel level = LogLevel::info;
  std::string text;

  [[nodiscard]] Json to_json() const;
  [[nodiscard]] std::string to_json_line() const;
};

class LogRing {
 public:
  static constexpr std::size_t lines_max = 1000;
  static constexpr std::size_t line_bytes_max = 1024;

  void add(StoredTime at, LogLevel level, std::string_view text) {
    if (lines_.size() == lines_max) {
      lines_.pop_front();
    }
    lines_.push_back({++last_number_, at, level, std::string(text.substr(0, line_bytes_max))});
  }

  // The last `count` of those whose number is above `after`, oldest first.
  [[nodiscard]] std::vector<LogLine> latest(std::uint64_t after, std::size_t count) {
    std::vector<LogLine> found;
    for (std::size_t i = lines_.size() - std::min(count, lines_.size()); i < lines_.size(); ++i) {
      if (lines_[i].number > after) {
        found.push_back(lines_[i]);
      }
    }
    return found;
  }

 private:
  RingQueue<LogLine> lines_;
  std::uint64_t last_number_ = 0;
};

}  // namespace ternmq
