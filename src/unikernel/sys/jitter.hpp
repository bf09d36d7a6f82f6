// Entropy from the time that memory accesses take, for a machine that offers no other.
#pragma once
#include <cstdint>
#include <span>

namespace ternmq::unikernel {

// Enough for 256 bits, at an eighth of a bit for each sample that passes.
inline constexpr std::size_t jitter_samples = 4096;

void measure_jitter(std::span<std::uint64_t, jitter_samples> durations);

// The two health tests of NIST SP 800-90B, section 4.4, and one that refuses a steady or a repeating pattern.
[[nodiscard]] bool is_healthy_jitter(std::span<const std::uint64_t, jitter_samples> durations);

}  // namespace ternmq::unikernel
