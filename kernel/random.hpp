// Random numbers for address space randomisation, stack canaries and the like, but not for TLS. A host that emulates
// ring 0 cannot run the CPU's random instructions there, so they come from the jitter of the cycle counter.
#pragma once
#include <bit>
#include <cstdint>

#include "unikernel/sys/processor.hpp"

namespace ternmq::kernel {

// From the firmware's or the CPU's random number generator, if the kernel can use one.
inline constinit std::uint64_t random_seed = 0;

// Each result mixes in new counter readings, so a leaked one does not reveal the next. Two CPUs may overwrite each
// other's update of the pool.
inline std::uint64_t draw_random() {
  constexpr std::uint64_t odd = 0x9E37'79B9'7F4A'7C15;
  static constinit std::uint64_t pool = 0;
  std::uint64_t mixed = __atomic_load_n(&pool, __ATOMIC_RELAXED);
  for (int readings = mixed == 0 ? 256 : 16; readings > 0; --readings) {
    mixed = std::rotl(((mixed + random_seed) ^ processor::ticks()) * odd, 29);
  }
  __atomic_store_n(&pool, mixed, __ATOMIC_RELAXED);
  return mixed * odd >> 7 ^ mixed;
}

}  // namespace ternmq::kernel
