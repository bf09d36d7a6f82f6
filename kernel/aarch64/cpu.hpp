// Sets up a CPU's protections and its timer, and starts others.
#pragma once
#include <cstdint>

namespace ternmq::nucleus::arch {

// On each CPU. The first also notes in `platform` what it can do, and the others are taken to be like it.
void set_up_this_cpu(std::uint32_t cpu);
// It begins at `entry` without translation.
void start_cpu(std::uint64_t affinity, std::uintptr_t entry, std::uint64_t argument);

}  // namespace ternmq::nucleus::arch
