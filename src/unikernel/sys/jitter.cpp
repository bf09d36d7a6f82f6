#include "unikernel/sys/jitter.hpp"

#include <algorithm>
#include <vector>

#include "base/bytes.hpp"
#include "unikernel/sys/processor.hpp"

namespace ternmq::unikernel {
namespace {

using Durations = std::span<const std::uint64_t, jitter_samples>;

// The cut-offs are for an eighth of a bit per sample, and one false alarm in 2^20.
bool repeats_too_long(Durations durations) {
  constexpr std::size_t cut_off = 161;
  std::size_t run = 1;
  for (std::size_t i = 1; i < durations.size() && run < cut_off; ++i) {
    run = durations[i] == durations[i - 1] ? run + 1 : 1;
  }
  return run == cut_off;
}

bool one_value_prevails(Durations durations) {
  constexpr std::size_t window = 512;
  constexpr std::ptrdiff_t cut_off = 497;
  for (std::size_t at = 0; at < durations.size(); at += window) {
    if (std::ranges::count(durations.subspan(at, window), durations[at]) >= cut_off) {
      return true;
    }
  }
  return false;
}

// For each lag, predict that a sample changes as the one `lag` earlier did. At least half the predictions must be
// wrong.
bool is_predictable(Durations durations) {
  constexpr std::size_t lag_max = 128;
  for (std::size_t lag = 1; lag <= lag_max; ++lag) {
    std::size_t misses = 0;
    for (std::size_t i = lag + 1; i < durations.size(); ++i) {
      misses += durations[i] - durations[i - 1] != durations[i - lag] - durations[i - lag - 1] ? 1 : 0;
    }
    if (misses < durations.size() / 2) {
      return true;
    }
  }
  return false;
}

}  // namespace

void measure_jitter(std::span<std::uint64_t, jitter_samples> durations) {
  // Larger than a first-level cache. Every sample runs the same instructions, so only the machine makes them differ.
  constexpr std::size_t memory_bytes = 256 * kib;
  std::vector<std::uint8_t> memory(memory_bytes);
  volatile std::uint8_t* const cells = memory.data();
  std::uint64_t place = 0;
  for (std::uint64_t& duration : durations) {
    const std::uint64_t before = processor::ticks();
    for (int step = 0; step < 256; ++step) {
      place = place * 6'364'136'223'846'793'005 + cells[(place >> 40) % memory_bytes] + 1;
      cells[(place >> 40) % memory_bytes] = static_cast<std::uint8_t>(before);
    }
    duration = processor::ticks() - before;
  }
}

bool is_healthy_jitter(Durations durations) {
  return !repeats_too_long(durations) && !one_value_prevails(durations) && !is_predictable(durations);
}

}  // namespace ternmq::unikernel
