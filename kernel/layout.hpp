// Where things lie in the nucleus's part of every address space. RAM lies at its physical address.
#pragma once
#include <cstdint>

namespace ternmq::nucleus::arch {

// Each CPU has a slot: a gap, the stack for emergencies, a gap, and its main stack.
inline constexpr std::uintptr_t stacks_address = std::uintptr_t{1} << 39;
inline constexpr std::uintptr_t stack_slot_bytes = 64 << 10;
inline constexpr std::uintptr_t stack_bytes = 16 << 10;

constexpr std::uintptr_t slot_end(std::uint32_t cpu) { return stacks_address + (cpu + 1) * stack_slot_bytes; }
// The word at this address is for x86-64's short cuts.
constexpr std::uintptr_t stack_top(std::uint32_t cpu) { return slot_end(cpu) - 16; }
constexpr std::uintptr_t emergency_stack_top(std::uint32_t cpu) { return slot_end(cpu) - stack_slot_bytes / 2; }

// The devices that the nucleus itself drives follow each other from here on.
inline constexpr std::uintptr_t devices_address = stacks_address + (std::uintptr_t{1} << 30);

}  // namespace ternmq::nucleus::arch
