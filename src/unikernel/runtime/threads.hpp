// What the C library keeps for each thread, in the page that the thread's pointer register names.
#pragma once
#include <array>

#include "unikernel/sys/processor.hpp"

namespace ternmq::metal {

struct ThreadPage {
  abi::ThreadHeader header;
  int error_number;
  std::array<void*, 64> values_by_key;
};

inline ThreadPage& this_thread() { return *reinterpret_cast<ThreadPage*>(processor::thread_header()); }

}  // namespace ternmq::metal
