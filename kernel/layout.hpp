// The layout of the kernel's part of every address space. RAM is identity-mapped.
#pragma once
#include <cstdint>

namespace ternmq::kernel::arch {

// Each CPU has a slot: a guard gap, the emergency stack (for double faults), another gap, and the main stack.
inline constexpr std::uintptr_t stacks_address = std::uintptr_t{1} << 39;
inline constexpr std::uintptr_t stack_slot_bytes = 64 << 10;
inline constexpr std::uintptr_t stack_bytes = 16 << 10;

constexpr std::uintptr_t slot_end(std::uint32_t cpu) { return stacks_address + (cpu + 1) * stack_slot_bytes; }
// On x86-64, the word at this address enables the fast paths. See fast_paths.S.
constexpr std::uintptr_t stack_top(std::uint32_t cpu) { return slot_end(cpu) - 16; }
constexpr std::uintptr_t emergency_stack_top(std::uint32_t cpu) { return slot_end(cpu) - stack_slot_bytes / 2; }

// The devices that the kernel itself drives are mapped one after another from here.
inline constexpr std::uintptr_t devices_address = stacks_address + (std::uintptr_t{1} << 30);

}  // namespace ternmq::kernel::arch
