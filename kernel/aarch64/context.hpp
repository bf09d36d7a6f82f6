// The saved registers of a thread that is not running.
#pragma once
#include <array>
#include <cstdint>

namespace ternmq::kernel::arch {

// In the order in which entry.S stores them on the stack.
struct alignas(16) Frame {
  std::array<std::uint64_t, 31> x;
  std::uint64_t stack, instruction, state;
};

class AddressSpace;

struct Context {
  alignas(16) std::array<std::uint64_t, 2 * 32 + 2> vectors;
  Frame frame;
  std::uint64_t thread_header;
  const AddressSpace* space;
  std::array<std::uint64_t, 2> return_key;  // The pointer authentication key for return addresses.
};

}  // namespace ternmq::kernel::arch
