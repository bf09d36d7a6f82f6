#include "loadgen/worker_pool.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <ctime>

namespace ternmq::load {
namespace {

using namespace std::chrono_literals;

// Mosquitto's listen backlog is 100.
constexpr std::uint32_t dials_max = 32;
// For a broker that accepts connections and then says nothing.
constexpr Seconds setup_timeout = 30s;
constexpr auto progress_period = 1s;
constexpr const char* erase_line = "\r\033[K";

bool is_on_terminal() { return isatty(STDERR_FILENO) == 1; }

}  // namespace

WorkerPool::RunScope::RunScope(WorkerPool& workers) : workers_(workers) {
  workers.running_ = workers.size();
  for (Loop& loop : workers.loops_) {
    workers.threads_.emplace_back([&workers, &loop](const std::stop_token& token) {
      const std::stop_callback stop(token, [&] { loop.stop(); });
      std::exception_ptr failure;
      try {
        loop.run();
      } catch (...) {
        failure = std::current_exception();
      }
      for (Loop& each : workers.loops_) {
        each.stop();
      }
      const std::scoped_lock lock(workers.mutex_);
      workers.failure_ = workers.failure_ ? workers.failure_ : failure;
      --workers.running_;
      workers.changed_.notify_one();
    });
  }
}

WorkerPool::RunScope::~RunScope() {
  workers_.threads_.clear();
  if (workers_.shows_progress_ && is_on_terminal()) {
    std::fputs(erase_line, stderr);
  }
}

WorkerPool::WorkerPool(const Target& its_target, std::uint32_t threads, bool shows_progress)
    : target(its_target), shows_progress_(shows_progress) {
  for (std::uint32_t i = 0; i < threads; ++i) {
    loops_.emplace_back(target, std::max(dials_max / threads, 2U));
  }
}

void WorkerPool::on_each(const std::function<void(std::size_t)>& task) {
  std::unique_lock lock(mutex_);
  tasks_left_ = size();
  for (std::size_t index = 0; index < size(); ++index) {
    loops_[index].post([this, &task, index] {
      task(index);
      const std::scoped_lock inner(mutex_);
      --tasks_left_;
      changed_.notify_one();
    });
  }
  // After a failure no thread may be left that could still use `task`.
  changed_.wait(lock, [&] { return tasks_left_ == 0 || running_ == 0; });
  if (failure_) {
    std::rethrow_exception(failure_);
  }
}

void WorkerPool::for_clients(std::size_t count, const std::function<void(std::size_t)>& task) {
  on_each([&](std::size_t first) {
    for (std::size_t client = first; client < count; client += size()) {
      task(client);
    }
  });
}

void WorkerPool::run_for(Seconds time, std::string_view phase, const Progress& progress) {
  counted_at_ = Clock::now();
  counted_ = progress.count();
  for (const auto end = counted_at_ + std::chrono::ceil<Clock::duration>(time); Clock::now() < end;) {
    sleep_until(shows_progress_ ? std::min(end, shown_at_ + progress_period) : end);
    show(phase, progress);
  }
}

bool WorkerPool::await(const std::function<bool()>& is_done, Seconds stall_timeout, std::string_view phase,
                       const Progress& progress) {
  const Clock::time_point start = counted_at_ = Clock::now();
  std::uint64_t count = counted_ = progress.count();
  for (Clock::time_point moved_at = start; !is_done();) {
    // Poll with a growing interval, so that a long wait costs nothing and a short one ends on time.
    const Clock::time_point now = Clock::now();
    sleep_until(now + std::clamp<Clock::duration>((now - start) / 100, 500us, 100ms));
    show(phase, progress);
    if (const std::uint64_t latest = progress.count(); latest != count) {
      count = latest;
      moved_at = Clock::now();
    } else if (now - moved_at > stall_timeout) {
      return false;
    }
  }
  return true;
}

void WorkerPool::await_count(std::uint64_t goal, std::string_view phase, const Progress& progress) {
  if (!await([&] { return progress.count() >= goal; }, setup_timeout, phase, progress)) {
    throw std::runtime_error(
        fmt::format("the broker stopped answering after {} of {} {}", progress.count(), goal, progress.unit));
  }
}

Histogram WorkerPool::take_latencies() {
  std::vector<Histogram> taken(size());
  on_each([&](std::size_t index) { std::swap(taken[index], loops_[index].latencies); });
  Histogram all;
  for (const Histogram& each : taken) {
    all.add(each);
  }
  return all;
}

std::vector<double> WorkerPool::cpu_seconds() {
  std::vector<double> seconds;
  for (std::jthread& thread : threads_) {
    timespec time{};
    if (clockid_t clock{}; pthread_getcpuclockid(thread.native_handle(), &clock) == 0) {
      clock_gettime(clock, &time);
    }
    seconds.push_back(static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9);
  }
  return seconds;
}

void WorkerPool::sleep_until(Clock::time_point time) {
  std::unique_lock lock(mutex_);
  if (changed_.wait_until(lock, time, [&] { return failure_ != nullptr; })) {
    std::rethrow_exception(failure_);
  }
}

void WorkerPool::show(std::string_view phase, const Progress& progress) {
  const Clock::time_point now = Clock::now();
  if (!shows_progress_ || now < shown_at_ + progress_period) {
    return;
  }
  const std::uint64_t count = progress.count();
  const double rate = static_cast<double>(count - counted_) / Seconds(now - counted_at_).count();
  fmt::print(stderr, "{}{:4.0f} s  {}: {} {}, {:.0f} a second{}", is_on_terminal() ? erase_line : "",
             Seconds(now - began_at_).count(), phase, count, progress.unit, rate, is_on_terminal() ? "" : "\n");
  shown_at_ = counted_at_ = now;
  counted_ = count;
}

}  // namespace ternmq::load
