// Handles the programs' system calls.
#pragma once
#include <cstdint>

namespace ternmq::kernel {

std::uint64_t serve_call(std::uint64_t number, std::uint64_t first, std::uint64_t second, std::uint64_t third);

}  // namespace ternmq::kernel
