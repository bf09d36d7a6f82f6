// What the C library keeps for each thread, in the page that the thread's pointer register names.
#pragma once
#include <array>
#include <cstddef>
#include <cstdint>

#include "platform/baremetal/processor.hpp"

namespace ternmq::metal {

struct ThreadPage {
  abi::ThreadHeader header;
  std::array<std::uint64_t, 3> unused;
  std::uint64_t stack_canary;
  int error_number;
  std::array<void*, 64> values_by_key;
};
static_assert(offsetof(ThreadPage, stack_canary) == 0x28, "where compiled code looks for it");

inline ThreadPage& this_thread() { return *reinterpret_cast<ThreadPage*>(processor::thread_header()); }

}  // namespace ternmq::metal
