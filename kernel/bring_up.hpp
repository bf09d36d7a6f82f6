// The boot steps that all architectures share.
#pragma once
#include <cstdint>

#include "arch.hpp"
#include "boot_info.hpp"

namespace ternmq::kernel::bring_up {

// Reserves the memory of the kernel image and of the boot modules.
void reserve_own_memory(const BootInfo& facts);
// Call once RAM is mapped. Write-protects the image, and maps CPU 0's stacks and the display, whose address in `facts`
// becomes the mapped one.
void map_own_memory(BootInfo& facts);

// These return the top of the CPU's main stack, and the device's virtual address.
std::uintptr_t map_stacks(std::uint32_t cpu);
std::uintptr_t map_device(std::uint64_t physical, std::uint64_t bytes, arch::Access access = arch::Access::device);

// Starts a CPU, and counts it in `platform` if it comes up. A busy host can take seconds to run it, so `signal` is
// repeated meanwhile.
[[nodiscard]] bool await_next_cpu(void (*signal)(std::uint64_t id), std::uint64_t id);

// Starts the programs.
[[noreturn]] void run_first_cpu(const BootInfo& facts);
[[noreturn]] void run_other_cpu();

}  // namespace ternmq::kernel::bring_up
