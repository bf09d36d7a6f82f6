// Starts the clocks: kvmclock if the host offers it, and otherwise the TSC and the RTC.
#pragma once
#include <cstdint>

namespace ternmq::kernel::arch {

void set_up_first_clock(std::uint16_t acpi_timer_port);
void set_up_other_clock(std::uint32_t cpu);

struct Reading {
  std::uint64_t reference;
  std::uint64_t value;
};

// Reads two counters at nearly the same instant. A vCPU can be paused between any two instructions, so the attempt with
// the smallest gap is used.
template <typename ReadReference, typename ReadValue>
Reading read_together(ReadReference read_reference, ReadValue read_value) {
  Reading best{};
  std::uint64_t best_gap = UINT64_MAX;
  for (int attempt = 0; attempt < 8; ++attempt) {
    const std::uint64_t before = read_reference();
    const std::uint64_t value = read_value();
    const std::uint64_t gap = read_reference() - before;
    if (gap < best_gap) {
      best_gap = gap;
      best = {before + gap / 2, value};
    }
  }
  return best;
}

}  // namespace ternmq::kernel::arch
