#include "platform/baremetal/console_log.hpp"

#include <mutex>

#include "platform/baremetal/nucleus.hpp"

namespace ternmq::metal {
namespace {

using namespace std::chrono_literals;

// Lines for the screen have as much again, so that a flood of lesser ones cannot crowd them out.
constexpr std::size_t queued_bytes_max = 64 * kib;
// Writing takes at most one part in this of a CPU's time, after a burst.
constexpr int time_share = 20;
constexpr Duration burst = time_share * 100ms;

std::string timestamp() {
  using namespace std::chrono;
  const sys_time<milliseconds> now{floor<milliseconds>(nucleus::since_epoch(nucleus::run_time()))};
  const year_month_day date{floor<days>(now)};
  const hh_mm_ss time{now - floor<days>(now)};
  return fmt::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z ", int{date.year()}, unsigned{date.month()},
                     unsigned{date.day()}, time.hours().count(), time.minutes().count(), time.seconds().count(),
                     time.subseconds().count());
}

}  // namespace

bool ConsoleLog::wants(LogLevel level) const { return settings_.wants(level); }

void ConsoleLog::write(LogLevel level, std::string_view line) {
  constexpr std::array names{"debug", "info", "info", "warning", "error"};
  enqueue({fmt::format("{}{}: {}", settings_.timestamps ? timestamp() : "", names[std::to_underlying(level)],
                       line.substr(0, abi::text_bytes_max)),
           level >= LogLevel::notice});
}

void ConsoleLog::announce(std::string_view line) { enqueue({std::string(line), true}); }

void ConsoleLog::enqueue(Line line) {
  const std::scoped_lock guard(queue_lock_);
  if (queued_bytes_ >= (line.is_for_screen ? 2 : 1) * queued_bytes_max) {
    ++left_out_;
    return;
  }
  queued_bytes_ += line.text.size();
  queue_.push_back(std::move(line));
  due_ = is_writing_ ? never : paid_until_ - burst;
}

bool ConsoleLog::write_next() {
  std::unique_lock guard(queue_lock_);
  if (queue_.empty()) {
    return false;
  }
  Line line = queue_.pop_front();
  queued_bytes_ -= line.text.size();
  if (left_out_ != 0 && queued_bytes_ < queued_bytes_max / 2) {
    queue_.push_back(
        {fmt::format("({} lines were left out: the console is too slow)", std::exchange(left_out_, 0)), false});
    queued_bytes_ += queue_.back().text.size();
  }
  guard.unlock();
  nucleus::write_line(line.text, line.is_for_screen);
  return true;
}

void ConsoleLog::write_some(RunTime now) {
  if (now < next_deadline()) {
    return;
  }
  std::unique_lock guard(queue_lock_);
  if (std::exchange(is_writing_, true)) {
    return;
  }
  due_ = never;  // The other shards need not stay awake for it.
  guard.unlock();
  const RunTime began = nucleus::run_time();
  write_next();
  // A line that took longer than this was not slow: the vCPU was stopped.
  const Duration spent = std::min<Duration>(nucleus::run_time() - began, 50ms);
  guard.lock();
  is_writing_ = false;
  paid_until_ = std::max(paid_until_, began) + time_share * spent;
  due_ = queue_.empty() ? never : paid_until_ - burst;
}

void ConsoleLog::write_all() {
  while (write_next()) {
  }
}

}  // namespace ternmq::metal
