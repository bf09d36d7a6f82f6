// The log on the console. A console is slow, so lines wait in a queue and get a bounded share of the time.
#pragma once
#include <atomic>
#include <string>

#include "base/containers/ring_queue.hpp"
#include "base/log_ring.hpp"
#include "config/model/config.hpp"
#include "unikernel/sys/spin_lock.hpp"

namespace ternmq::unikernel {

// Notices, warnings and errors go to the screen too. The rest would only scroll them away.
class ConsoleLog final : public LogSink {
 public:
  explicit ConsoleLog(const config::Logging& settings) { configure(settings); }

  void configure(const config::Logging& settings);
  [[nodiscard]] std::vector<LogLine> latest(std::uint64_t after, std::size_t count);

  [[nodiscard]] bool wants(LogLevel level) const override;
  void write(LogLevel level, std::string_view line) override;
  [[nodiscard]] std::uint64_t lines_left_out() const override { return all_left_out_; }
  // Writes to the screen and the serial port at any log level, with no timestamp or level prefix.
  void announce(std::string_view line);

  // When `write_some` is due.
  [[nodiscard]] RunTime next_deadline() const { return due_.load(std::memory_order_relaxed); }
  void write_some(RunTime now);
  // Before the shards start, and before a restart.
  void write_all();

 private:
  struct Line {
    std::string text;
    bool is_for_screen;
  };

  void enqueue(Line line);
  // False if another CPU is writing.
  bool begin_writing();
  void end_writing(RunTime began, Duration spent);
  // Both are false if there is nothing to write.
  bool begin_line();
  bool write_next(std::size_t bytes_max);
  void give_up_line();

  std::atomic<unsigned> wanted_levels_ = 0;
  std::atomic<bool> has_timestamps_ = true;
  std::atomic<bool> is_json_ = false;
  SpinLock queue_lock_;
  LogRing ring_;
  RingQueue<Line> queue_;
  std::size_t queued_bytes_ = 0;
  std::uint64_t left_out_ = 0;  // Dropped lines that have not been reported yet.
  std::atomic<std::uint64_t> all_left_out_ = 0;
  std::atomic<RunTime> due_ = never;
  bool is_writing_ = false;
  RunTime paid_until_;

  // Only the CPU that is writing uses these.
  std::string unwritten_;       // The rest of a line.
  std::uint64_t reported_ = 0;  // If this line reports dropped lines, their number.
  bool is_port_stuck_ = false;  // The last piece was lost.
};

}  // namespace ternmq::unikernel
