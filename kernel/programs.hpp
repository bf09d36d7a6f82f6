// Gives each program in the image its address space, its memory and its threads.
#pragma once
#include <cstdint>
#include <string_view>

#include "arch.hpp"
#include "boot_facts.hpp"

namespace ternmq::nucleus::programs {

// Loads them, and starts the broker. Its heap takes nearly all the memory that is left.
void start(const BootFacts& facts);

[[nodiscard]] std::string_view name(abi::Program program);
[[nodiscard]] arch::AddressSpace& space(abi::Program program);
// Its file's address 0 lies at the beginning, which is drawn at each boot, as the place of every other region is.
[[nodiscard]] Range file_area(abi::Program program);

void start_thread(abi::Program program, std::uint32_t cpu, std::uintptr_t function, std::uint64_t argument);
[[nodiscard]] std::uint32_t thread_count(abi::Program program);
// The pages are the broker's. Only the first call's count.
void start_worker(abi::Region heap);
// Makes the worker as it was loaded, on its own CPU.
void rewind_worker(arch::Context& context, arch::Frame* frame);
// Of the program that is running.
[[noreturn]] void fault(std::string_view cause);

// Returns the address. An unmapped gap lies on either side.
std::uintptr_t map_anywhere(abi::Program program, Range physical, arch::Access access);

}  // namespace ternmq::nucleus::programs
