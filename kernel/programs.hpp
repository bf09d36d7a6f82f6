// Gives each program in the image its address space, its memory and its threads.
#pragma once
#include <cstdint>
#include <string_view>

#include "arch.hpp"
#include "boot_info.hpp"

namespace ternmq::kernel::programs {

// Loads them, and starts the broker. Its heap takes nearly all the memory that is left.
void start(const BootInfo& facts);

[[nodiscard]] std::string_view name(abi::Program program);
[[nodiscard]] arch::AddressSpace& space(abi::Program program);
// The range for its ELF file, which begins at the load address. Like every region's address, that is random at each
// boot.
[[nodiscard]] Range file_area(abi::Program program);

void start_thread(abi::Program program, std::uint32_t cpu, std::uintptr_t function, std::uint64_t argument);
[[nodiscard]] std::uint32_t thread_count(abi::Program program);
// Starts or restarts the worker. `heap` is part of the broker's memory, and only the first call's is used.
void start_worker(abi::Region heap);
// Resets the worker to its freshly loaded state. Called on the worker's CPU.
void reset_worker(arch::Context& context, arch::Frame* frame);
// Reports a fault of the running program. The broker's stops the machine, and the worker's only the worker.
[[noreturn]] void fault(std::string_view cause);

// Maps the range at a random address, which it returns, with an unmapped gap on either side.
std::uintptr_t map_anywhere(abi::Program program, Range physical, arch::Access access);

}  // namespace ternmq::kernel::programs
