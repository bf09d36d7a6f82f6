// The steps of a boot that every architecture takes.
#pragma once
#include <cstdint>

#include "arch.hpp"
#include "boot_facts.hpp"

namespace ternmq::nucleus::bring_up {

// The image and the modules.
void reserve_own_memory(const BootFacts& facts);
// Once RAM is mapped: the image's protections, the first stacks and the display, whose address it changes.
void map_own_memory(BootFacts& facts);

// Each returns an address: the top of the main stack, and that of the device.
std::uintptr_t map_stacks(std::uint32_t cpu);
std::uintptr_t map_device(std::uint64_t physical, std::uint64_t bytes, arch::Access access = arch::Access::device);

// Counts the CPU if it starts. A busy host can take seconds to run it, and gets the signal again and again meanwhile.
[[nodiscard]] bool await_next_cpu(void (*signal)(std::uint64_t id), std::uint64_t id);

// Starts the programs.
[[noreturn]] void run_first_cpu(const BootFacts& facts);
[[noreturn]] void run_other_cpu();

}  // namespace ternmq::nucleus::bring_up
