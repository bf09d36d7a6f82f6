#include "loadgen/usage_meter.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <ctime>
#include <fstream>
#include <stdexcept>

namespace ternmq::load {
namespace {

std::optional<double> cpu_seconds(pid_t process) {
  if (process == 0) {
    return std::nullopt;
  }
  timespec time{};
  if (clockid_t clock{}; clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &time) != 0) {
    throw std::runtime_error(fmt::format("there is no process {}", process));
  }
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

// No clock can be had for a thread of another process.
std::optional<double> thread_cpu_seconds(const Target& target) {
  if (target.thread == 0) {
    return std::nullopt;
  }
  std::uint64_t nanoseconds = 0;
  if (!(std::ifstream(fmt::format("/proc/{}/task/{}/schedstat", target.process, target.thread)) >> nanoseconds)) {
    throw std::runtime_error(fmt::format("process {} has no thread {}", target.process, target.thread));
  }
  return static_cast<double>(nanoseconds) / 1e9;
}

int usable_cpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : CPU_SETSIZE;
}

}  // namespace

UsageMeter::UsageMeter(WorkerPool& workers)
    : workers_(workers),
      broker_cpu_s_(cpu_seconds(workers.target.process)),
      broker_thread_cpu_s_(thread_cpu_seconds(workers.target)),
      own_cpu_s_(workers.cpu_seconds()) {}

Usage UsageMeter::read() const {
  Usage usage{.seconds = Seconds(Clock::now() - start_).count()};
  if (broker_cpu_s_) {
    usage.broker_cpu_s = *cpu_seconds(workers_.target.process) - *broker_cpu_s_;
  }
  if (broker_thread_cpu_s_) {
    usage.broker_thread_cpu_s = *thread_cpu_seconds(workers_.target) - *broker_thread_cpu_s_;
  }
  const std::vector<double> own = workers_.cpu_seconds();
  double busiest_s = 0;
  for (std::size_t thread = 0; thread < own.size(); ++thread) {
    usage.own_cpu_s += own[thread] - own_cpu_s_[thread];
    busiest_s = std::max(busiest_s, own[thread] - own_cpu_s_[thread]);
  }
  usage.own_busy_share = std::max(busiest_s, usage.own_cpu_s / usable_cpus()) / usage.seconds;
  return usage;
}

// Counted from the page tables: the figure in statm can lag by a few pages for each thread.
std::optional<std::int64_t> resident_bytes(pid_t process) {
  if (process == 0) {
    return std::nullopt;
  }
  std::ifstream rollup(fmt::format("/proc/{}/smaps_rollup", process));
  for (std::string word; rollup >> word;) {
    if (std::int64_t size_kib = 0; word == "Rss:" && rollup >> size_kib) {
      return size_kib * 1024;
    }
  }
  throw std::runtime_error(fmt::format("cannot read the memory of process {}; run as its user", process));
}

}  // namespace ternmq::load
