// The facts about CPUs and clocks that the kernel shares with its programs.
#pragma once
#include "arch.hpp"
#include "unikernel/sys/processor.hpp"

namespace ternmq::kernel {

inline constinit abi::Platform platform{};

inline std::uint64_t now_ns() { return processor::nanoseconds(platform.cpus[arch::this_cpu()].clock); }

}  // namespace ternmq::kernel
