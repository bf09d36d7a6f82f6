// The threads that carry the log's lines from their queues to their destinations.
#pragma once
#include <array>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>

#include "daemon/log/log_destination.hpp"
#include "daemon/log/log_queue.hpp"

namespace ternmq::host {

// Its lock is never held while a destination is opened, written or closed. `DaemonLog` describes the calls.
class LogWriters : public std::enable_shared_from_this<LogWriters> {
 public:
  explicit LogWriters(config::Logging settings) : settings_(std::move(settings)), working_settings_(settings_) {}

  [[nodiscard]] std::expected<void, std::string> reopen();
  [[nodiscard]] std::expected<void, std::string> configure(const config::Logging& settings);
  void add(LogLevel level, std::string_view text);
  // It goes to standard error too, whatever the settings.
  void add_bug(std::string_view text);
  // Safe in a signal handler.
  void flush();
  void end();

  [[nodiscard]] std::vector<LogLine> latest(std::uint64_t after, std::size_t count);
  [[nodiscard]] std::uint64_t lines_left_out() const { return all_left_out_; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Writer {
    explicit Writer(LogTarget its_target) : target(its_target) {}

    LogTarget target;
    bool is_on = false;
    LogQueue queue;
    std::shared_ptr<const LogDestination> destination;
    // Set while a reopen or close is pending: the number of the last line that goes to the old destination.
    std::optional<std::uint64_t> change_after;
    std::uint64_t left_out = 0;  // Not reported yet.
    std::chrono::steady_clock::time_point next_report;
    std::uint32_t thread = 0;  // The number of its current thread. A thread with an older number exits.
    std::atomic<bool> has_work = false;
    std::condition_variable wake;
  };

  Writer& writer_of(LogTarget target) { return writers_[std::to_underlying(target)]; }
  std::expected<void, std::string> apply(const config::Logging& settings);
  std::expected<void, std::string> turn_on(Writer& writer, bool needs_new_thread);
  void turn_off_unwanted();
  void ask_for_change(Writer& writer) const;
  void add_locked(LogLevel level, std::string_view text);
  void leave_out(Writer& writer, std::size_t count);

  void run(Writer& writer, std::uint32_t thread);
  void change(Writer& writer, Lock& lock);
  void conclude_opening(const std::expected<LogDestination, std::string>& opened);
  void write_batch(Writer& writer, Lock& lock);

  std::mutex mutex_;
  config::Logging settings_;
  config::Logging working_settings_;  // The last settings whose log file could be opened.
  LogRing ring_;
  std::uint64_t last_number_ = 0;
  std::array<Writer, 4> writers_{Writer(LogTarget::standard_error), Writer(LogTarget::standard_output),
                                 Writer(LogTarget::syslog), Writer(LogTarget::file)};
  std::uint32_t thread_count_ = 0;
  bool is_file_awaited_ = false;
  std::string file_failure_;
  std::condition_variable file_answered_;
  std::atomic<bool> is_hurried_ = false;
  std::atomic<std::uint64_t> all_left_out_ = 0;
};

}  // namespace ternmq::host
