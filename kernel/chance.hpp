// Numbers that nobody outside the machine can foresee, for placing things. A host that emulates ring 0 cannot run the
// CPU's random instructions there, so they come from the jitter of its counter.
#pragma once
#include <bit>
#include <cstdint>

#include "unikernel/sys/processor.hpp"

namespace ternmq::nucleus {

// The firmware's or the CPU's own random numbers, where the nucleus can have any.
inline constinit std::uint64_t chance_seed = 0;

// Each has fresh readings in it, so one that leaks does not give the next away. Two CPUs may spoil each other's pool.
inline std::uint64_t draw_by_chance() {
  constexpr std::uint64_t odd = 0x9E37'79B9'7F4A'7C15;
  static constinit std::uint64_t pool = 0;
  std::uint64_t mixed = __atomic_load_n(&pool, __ATOMIC_RELAXED);
  for (int readings = mixed == 0 ? 256 : 16; readings > 0; --readings) {
    mixed = std::rotl(((mixed + chance_seed) ^ processor::ticks()) * odd, 29);
  }
  __atomic_store_n(&pool, mixed, __ATOMIC_RELAXED);
  return mixed * odd >> 7 ^ mixed;
}

}  // namespace ternmq::nucleus
