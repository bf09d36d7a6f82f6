// Shares each CPU between at most one thread of each program.
#pragma once
#include <cstdint>

#include "arch.hpp"

namespace ternmq::nucleus::scheduler {

[[nodiscard]] bool has_thread(abi::Program program, std::uint32_t cpu);
// These three work from any CPU.
void add_thread(abi::Program program, std::uint32_t cpu, arch::Context& context, const abi::ThreadHeader& header);
void wake(abi::Program program, std::uint32_t cpu);
// Its own CPU has the worker start over, and says so in `platform`.
void restart_worker();

// The rest concerns the CPU that calls.
[[nodiscard]] abi::Program running_program();
void sleep_until(std::uint64_t deadline_ns);
// Until its next restart.
void stop_worker();
// Ends every visit from ring 3: waits until a thread can run, and makes the frame return to it.
void choose(arch::Frame& frame);

}  // namespace ternmq::nucleus::scheduler
