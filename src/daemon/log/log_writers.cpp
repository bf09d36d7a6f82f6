#include "daemon/log/log_writers.hpp"

#include <pthread.h>

#include <algorithm>
#include <thread>

#include "daemon/os/process.hpp"

namespace ternmq::host {
namespace {

constexpr std::chrono::milliseconds log_timeout{2000};
// Includes threads that are still blocked on a previous log file.
constexpr std::uint32_t log_threads_max = 16;

bool is_wanted(LogTarget target, const config::Logging& settings) {
  const std::array wanted{settings.to_stderr, settings.to_stdout, settings.to_syslog, !settings.file.empty()};
  return wanted[std::to_underlying(target)];
}

}  // namespace

std::expected<void, std::string> LogWriters::reopen() {
  Lock lock(mutex_);
  if (auto applied = apply(config::Logging(settings_)); !applied || settings_.file.empty()) {
    return applied;
  }
  is_file_awaited_ = true;
  file_failure_.clear();
  if (!file_answered_.wait_for(lock, log_timeout, [&] { return !is_file_awaited_; })) {
    is_file_awaited_ = false;
    add_locked(LogLevel::warning, "opening the log file is slow, and continues in the background");
  }
  return file_failure_.empty() ? std::expected<void, std::string>{} : std::unexpected(file_failure_);
}

std::expected<void, std::string> LogWriters::configure(const config::Logging& settings) {
  const Lock lock(mutex_);
  return apply(settings);
}

std::expected<void, std::string> LogWriters::apply(const config::Logging& settings) {
  for (Writer& writer : writers_) {
    // I/O on the old file may block for ever, so the new file gets a new thread.
    const bool leaves_busy_file = writer.target == LogTarget::file && settings.file != settings_.file &&
                                  writer.has_work && thread_count_ < log_threads_max;
    if (is_wanted(writer.target, settings)) {
      if (auto started = turn_on(writer, leaves_busy_file); !started) {
        return started;
      }
    }
  }
  settings_ = settings;
  if (settings.file.empty()) {  // Otherwise the old destinations stay until the file is open.
    turn_off_unwanted();
  }
  return {};
}

std::expected<void, std::string> LogWriters::turn_on(Writer& writer, bool needs_new_thread) {
  if (writer.thread == 0 || needs_new_thread) {
    try {
      std::thread([self = shared_from_this(), &writer, thread = writer.thread + 1] {
        self->run(writer, thread);
      }).detach();
    } catch (const std::system_error& error) {
      return std::unexpected(fmt::format("cannot start a thread for the log: {}", error.what()));
    }
    ++writer.thread;
    ++thread_count_;
    writer.change_after = 0;
  }
  writer.is_on = true;
  ask_for_change(writer);
  return {};
}

void LogWriters::turn_off_unwanted() {
  working_settings_ = settings_;
  for (Writer& writer : writers_) {
    if (writer.is_on && !is_wanted(writer.target, settings_)) {
      writer.is_on = false;
      ask_for_change(writer);
    }
  }
}

void LogWriters::ask_for_change(Writer& writer) const {
  writer.change_after = writer.change_after.value_or(writer.destination != nullptr ? last_number_ : 0);
  writer.has_work = true;
  writer.wake.notify_all();
}

void LogWriters::add(LogLevel level, std::string_view text) {
  const Lock lock(mutex_);
  add_locked(level, text);
}

void LogWriters::add_bug(std::string_view text) {
  const Lock lock(mutex_);
  if (Writer& writer = writer_of(LogTarget::standard_error); !writer.is_on) {
    std::ignore = turn_on(writer, false);
  }
  add_locked(LogLevel::error, text);
}

void LogWriters::add_locked(LogLevel level, std::string_view text) {
  const StoredTime now = read_clocks().stored();
  ring_.add(now, level, text);
  ++last_number_;
  for (Writer& writer : writers_) {
    if (writer.is_on) {
      leave_out(writer, writer.queue.add({last_number_, now, level, std::string(text)}));
      if (!writer.has_work.exchange(true)) {
        writer.wake.notify_all();
      }
    }
  }
}

void LogWriters::leave_out(Writer& writer, std::size_t count) {
  writer.left_out += count;
  all_left_out_ += count;
}

void LogWriters::flush() {
  using std::chrono::steady_clock;
  const auto has_work = [](const Writer& it) { return it.has_work.load(); };
  for (const auto start = steady_clock::now(); std::ranges::any_of(writers_, has_work);) {
    const auto waited = steady_clock::now() - start;
    if (waited >= log_timeout) {
      return;
    }
    is_hurried_ = waited >= log_timeout / 2;
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
}

void LogWriters::end() {
  const Lock lock(mutex_);
  for (Writer& writer : writers_) {
    ++writer.thread;
    writer.wake.notify_all();
  }
}

std::vector<LogLine> LogWriters::latest(std::uint64_t after, std::size_t count) {
  const Lock lock(mutex_);
  return ring_.latest(after, count);
}

void LogWriters::run(Writer& writer, std::uint32_t thread) {
  pthread_setname_np(pthread_self(), "log");
  Lock lock(mutex_);
  while (writer.thread == thread) {
    if (writer.change_after && !writer.queue.has_up_to(*writer.change_after)) {
      change(writer, lock);
    } else if (!writer.queue.empty()) {
      write_batch(writer, lock);
    } else {
      writer.has_work = false;
      writer.wake.wait(lock);
    }
  }
  --thread_count_;
}

void LogWriters::change(Writer& writer, Lock& lock) {
  const std::uint32_t thread = writer.thread;
  writer.change_after.reset();
  std::shared_ptr<const LogDestination> old;
  if (writer.is_on) {
    const config::Logging settings = settings_;
    lock.unlock();
    auto opened = LogDestination::open(writer.target, settings);
    lock.lock();
    const bool is_current = writer.thread == thread;
    if (is_current && writer.target == LogTarget::file && !writer.change_after) {
      conclude_opening(opened);
    }
    if (opened) {
      old = std::make_shared<const LogDestination>(std::move(*opened));
      if (is_current) {
        std::swap(old, writer.destination);
      }
    }
  } else {
    std::swap(old, writer.destination);
  }
  lock.unlock();
  old.reset();  // Closing a file can block too.
  lock.lock();
}

void LogWriters::conclude_opening(const std::expected<LogDestination, std::string>& opened) {
  if (opened) {
    turn_off_unwanted();
    file_failure_.clear();
  } else {
    Writer& file = writer_of(LogTarget::file);
    file.is_on = file.destination != nullptr;
    settings_ = working_settings_;
    file_failure_ = opened.error();
  }
  if (std::exchange(is_file_awaited_, false)) {
    file_answered_.notify_all();
  } else if (!opened) {
    add_locked(LogLevel::error, "keeping the previous log settings: " + opened.error());
  }
}

void LogWriters::write_batch(Writer& writer, Lock& lock) {
  if (is_hurried_) {
    leave_out(writer, writer.queue.keep_last());
  }
  const std::vector<LogLine> batch = writer.queue.take_batch(writer.change_after.value_or(UINT64_MAX));
  std::shared_ptr<const LogDestination> destination = writer.destination;
  if (destination == nullptr) {  // Its file could not be opened, so the old destinations have these lines.
    return;
  }
  // Dropped lines are reported at most once a second while the destination stays behind.
  const auto now = std::chrono::steady_clock::now();
  const std::uint64_t count = now >= writer.next_report || writer.queue.empty() ? std::exchange(writer.left_out, 0) : 0;
  if (count != 0) {
    writer.next_report = now + std::chrono::seconds{1};
  }
  lock.unlock();
  bool is_count_lost = false;
  if (count != 0) {
    const LogLine report{0, read_clocks().stored(), LogLevel::warning,
                         fmt::format("{} lines were left out: this log destination was too slow or failed", count)};
    is_count_lost = destination->write({&report, 1}) != 0;
  }
  const std::size_t lost = destination->write(batch);
  destination.reset();
  lock.lock();
  writer.left_out += is_count_lost ? count : 0;
  leave_out(writer, lost);
}

}  // namespace ternmq::host
