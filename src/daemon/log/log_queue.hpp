// The lines that wait for one of the log's destinations. Its owner does the locking.
#pragma once
#include <climits>
#include <deque>
#include <vector>

#include "base/bytes.hpp"
#include "base/log_ring.hpp"

namespace ternmq::host {

// When full it drops the oldest lines, since the last ones say why a broker ended. Warnings and errors have their own
// lane, so that lower levels cannot displace them.
class LogQueue {
 public:
  static constexpr std::size_t lane_bytes_max = 2 * mib;

  // Returns how many lines it dropped.
  std::size_t add(LogLine line) {
    Lane& lane = line.level >= LogLevel::warning ? major_ : minor_;
    lane.bytes += cost_of(line);
    lane.lines.push_back(std::move(line));
    return lane.cut_to(lane_bytes_max);
  }

  // Leaves about one batch of each kind, and returns how many lines it dropped.
  std::size_t keep_last() { return major_.cut_to(batch_bytes) + minor_.cut_to(batch_bytes); }

  [[nodiscard]] bool has_up_to(std::uint64_t number) const {
    return std::min(major_.first_number(), minor_.first_number()) <= number && !empty();
  }
  [[nodiscard]] bool empty() const { return major_.lines.empty() && minor_.lines.empty(); }

  // Removes the oldest lines, up to and including the one with this number.
  std::vector<LogLine> take_batch(std::uint64_t number) {
    std::vector<LogLine> batch;
    for (std::size_t bytes = 0; has_up_to(number);) {
      Lane& lane = major_.first_number() < minor_.first_number() ? major_ : minor_;
      bytes += cost_of(lane.lines.front());
      if (bytes > batch_bytes && !batch.empty()) {
        break;
      }
      batch.push_back(lane.take());
    }
    return batch;
  }

 private:
  // A write of up to PIPE_BUF is atomic on a pipe. The last quarter is left for timestamps and levels.
  static constexpr std::size_t batch_bytes = PIPE_BUF * 3 / 4;

  static std::size_t cost_of(const LogLine& line) { return sizeof(line) + line.text.size(); }

  struct Lane {
    std::deque<LogLine> lines;
    std::size_t bytes = 0;

    [[nodiscard]] std::uint64_t first_number() const { return lines.empty() ? UINT64_MAX : lines.front().number; }

    LogLine take() {
      LogLine line = std::move(lines.front());
      lines.pop_front();
      bytes -= cost_of(line);
      return line;
    }

    std::size_t cut_to(std::size_t bytes_max) {
      std::size_t dropped = 0;
      for (; bytes > bytes_max && lines.size() > 1; ++dropped) {
        take();
      }
      return dropped;
    }
  };

  Lane major_;
  Lane minor_;
};

}  // namespace ternmq::host
