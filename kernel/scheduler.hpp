// Shares each CPU between at most one thread of each program.
#pragma once
#include <cstdint>

#include "arch.hpp"

namespace ternmq::kernel::scheduler {

[[nodiscard]] bool has_thread(abi::Program program, std::uint32_t cpu);
// These three work from any CPU.
void add_thread(abi::Program program, std::uint32_t cpu, arch::Context& context, const abi::ThreadHeader& header);
void wake(abi::Program program, std::uint32_t cpu);
// The worker's CPU does the restart, and then increments `platform.worker_starts`.
void restart_worker();

// The rest applies to the calling CPU.
[[nodiscard]] abi::Program running_program();
void sleep_until(std::uint64_t deadline_ns);
// The worker stays stopped until `restart_worker`.
void stop_worker();
// The last step before returning to ring 3: waits until a thread can run, and makes `frame` return to it.
void choose(arch::Frame& frame);

}  // namespace ternmq::kernel::scheduler
