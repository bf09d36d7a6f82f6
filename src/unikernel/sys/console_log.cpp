#include "unikernel/sys/console_log.hpp"

#include <mutex>

#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {
namespace {

using namespace std::chrono_literals;

// Lines for the screen may fill the queue to twice this, so that a flood of info lines cannot crowd them out.
constexpr std::size_t queued_bytes_max = 64 * kib;
// After a burst, writing takes at most 1/time_share of a CPU's time.
constexpr int time_share = 20;
constexpr Duration burst = time_share * 100ms;
// Each character causes a VM exit, so a whole line would keep clients waiting for milliseconds.
constexpr std::size_t piece_bytes = 32;

std::string timestamp() {
  using namespace std::chrono;
  const sys_time<milliseconds> now{floor<milliseconds>(kernel::since_epoch(kernel::run_time()))};
  const year_month_day date{floor<days>(now)};
  const hh_mm_ss time{now - floor<days>(now)};
  return fmt::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z ", int{date.year()}, unsigned{date.month()},
                     unsigned{date.day()}, time.hours().count(), time.minutes().count(), time.seconds().count(),
                     time.subseconds().count());
}

// Shortens the message until its escaped form fits a console line, since a line that is cut later is not valid JSON.
std::string to_fitting_json(StoredTime at, LogLevel level, std::string_view message) {
  for (std::size_t bytes = abi::text_bytes_max / 3;; bytes /= 2) {
    std::string json = LogLine{0, at, level, std::string(message.substr(0, bytes))}.to_json_line();
    if (json.size() <= abi::text_bytes_max) {
      return json;
    }
  }
}

}  // namespace

void ConsoleLog::configure(const config::Logging& settings) {
  wanted_levels_ = settings.wanted_levels();
  has_timestamps_ = settings.timestamps;
  is_json_ = settings.format == config::LogFormat::json;
}

std::vector<LogLine> ConsoleLog::latest(std::uint64_t after, std::size_t count) {
  const std::scoped_lock guard(queue_lock_);
  return ring_.latest(after, count);
}

bool ConsoleLog::wants(LogLevel level) const {
  return (wanted_levels_.load(std::memory_order_relaxed) >> std::to_underlying(level) & 1) != 0;
}

void ConsoleLog::write(LogLevel level, std::string_view line) {
  constexpr std::array names{"debug", "info", "info", "warning", "error"};
  const StoredTime now = kernel::clocks_at(kernel::run_time()).stored();
  {
    const std::scoped_lock guard(queue_lock_);
    ring_.add(now, level, line);
  }
  std::string text = is_json_ ? to_fitting_json(now, level, line)
                              : fmt::format("{}{}: {}", has_timestamps_ ? timestamp() : "",
                                            names[std::to_underlying(level)], line.substr(0, abi::text_bytes_max));
  enqueue({std::move(text), level >= LogLevel::notice});
}

void ConsoleLog::announce(std::string_view line) { enqueue({std::string(line), true}); }

void ConsoleLog::enqueue(Line line) {
  const std::scoped_lock guard(queue_lock_);
  if (queued_bytes_ >= (line.is_for_screen ? 2 : 1) * queued_bytes_max) {
    ++left_out_;
    ++all_left_out_;
    return;
  }
  queued_bytes_ += line.text.size();
  queue_.push_back(std::move(line));
  due_ = is_writing_ ? never : paid_until_ - burst;
}

bool ConsoleLog::begin_line() {
  std::unique_lock guard(queue_lock_);
  reported_ = !is_port_stuck_ && queued_bytes_ < queued_bytes_max / 2 ? std::exchange(left_out_, 0) : 0;
  if (reported_ != 0) {
    unwritten_ = fmt::format("({} lines were left out: the console is too slow)", reported_);
    return true;
  }
  if (queue_.empty()) {
    return false;
  }
  const Line line = queue_.pop_front();
  queued_bytes_ -= line.text.size();
  guard.unlock();
  if (line.is_for_screen) {  // First, so that it shows even if the serial port is stuck.
    kernel::write(line.text, abi::Outlet::screen);
  }
  unwritten_ = line.text.substr(0, abi::text_bytes_max);
  return true;
}

bool ConsoleLog::write_next(std::size_t bytes_max) {
  if (unwritten_.empty() && !begin_line()) {
    return false;
  }
  const abi::Outlet outlet = unwritten_.size() <= bytes_max ? abi::Outlet::serial : abi::Outlet::serial_unended;
  // If the port got stuck in the middle of a line, end that line first.
  is_port_stuck_ = (is_port_stuck_ && !kernel::write("", abi::Outlet::serial)) ||
                   !kernel::write(std::string_view(unwritten_).substr(0, bytes_max), outlet);
  unwritten_.erase(0, bytes_max);
  if (is_port_stuck_) {
    give_up_line();
  }
  return true;
}

void ConsoleLog::give_up_line() {
  unwritten_.clear();
  const std::scoped_lock guard(queue_lock_);
  left_out_ += std::max<std::uint64_t>(reported_, 1);
  all_left_out_ += reported_ == 0 ? 1 : 0;
}

bool ConsoleLog::begin_writing() {
  const std::scoped_lock guard(queue_lock_);
  due_ = never;  // The other shards need not stay awake for it.
  return !std::exchange(is_writing_, true);
}

void ConsoleLog::end_writing(RunTime began, Duration spent) {
  const std::scoped_lock guard(queue_lock_);
  is_writing_ = false;
  paid_until_ = std::max(paid_until_, began) + time_share * spent;
  const bool has_count = left_out_ != 0 && !is_port_stuck_;
  due_ = queue_.empty() && unwritten_.empty() && !has_count ? never : paid_until_ - burst;
}

void ConsoleLog::write_some(RunTime now) {
  if (now < next_deadline() || !begin_writing()) {
    return;
  }
  const RunTime began = kernel::run_time();
  write_next(piece_bytes);
  // A piece that took longer than this was not slow: the vCPU was stopped.
  end_writing(began, std::min<Duration>(kernel::run_time() - began, 50ms));
}

void ConsoleLog::write_all() {
  for (Spinner spinner; !begin_writing();) {
    spinner.spin();
  }
  while (write_next(abi::text_bytes_max)) {
  }
  end_writing(kernel::run_time(), {});
}

}  // namespace ternmq::unikernel
