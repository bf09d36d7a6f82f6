#include "loadgen/meter.hpp"

#include <fmt/core.h>

#include <ctime>
#include <fstream>
#include <stdexcept>
#include <string>

namespace ternmq::load {
namespace {

double seconds_on(clockid_t clock) {
  timespec time{};
  if (clock_gettime(clock, &time) != 0) {
    throw std::runtime_error("the broker's process has ended");
  }
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

// Counted from the page tables: the figure in statm can lag by a few pages for each thread.
std::int64_t resident_bytes(pid_t process) {
  std::ifstream rollup(fmt::format("/proc/{}/smaps_rollup", process));
  for (std::string word; rollup >> word;) {
    if (std::int64_t kib = 0; word == "Rss:" && rollup >> kib) {
      return kib * 1024;
    }
  }
  throw std::runtime_error(fmt::format("cannot read the memory of process {}; run as its user", process));
}

}  // namespace

Usage read_usage(pid_t broker) {
  Usage usage{.seconds = seconds_on(CLOCK_MONOTONIC), .own_cpu_s = seconds_on(CLOCK_PROCESS_CPUTIME_ID)};
  if (broker != 0) {
    clockid_t clock{};
    if (clock_getcpuclockid(broker, &clock) != 0) {
      throw std::runtime_error(fmt::format("there is no process {}", broker));
    }
    usage.broker_cpu_s = seconds_on(clock);
    usage.broker_resident_bytes = resident_bytes(broker);
  }
  return usage;
}

Usage operator-(const Usage& after, const Usage& before) {
  const auto difference = [](const auto& a, const auto& b) { return a && b ? std::optional{*a - *b} : std::nullopt; };
  return {after.seconds - before.seconds, after.own_cpu_s - before.own_cpu_s,
          difference(after.broker_cpu_s, before.broker_cpu_s),
          difference(after.broker_resident_bytes, before.broker_resident_bytes)};
}

}  // namespace ternmq::load
