// Sets up a CPU's protections and its timer, and starts others.
#pragma once
#include <cstdint>

namespace ternmq::kernel::arch {

// Called on each CPU. The first records its capabilities in `platform`, and the others are assumed to match.
void set_up_this_cpu(std::uint32_t cpu);
// The CPU begins at `entry` with the MMU off.
void start_cpu(std::uint64_t affinity, std::uintptr_t entry, std::uint64_t argument);

}  // namespace ternmq::kernel::arch
