// The C library's per-thread data, in the page that the thread pointer register points to.
#pragma once
#include <array>

#include "unikernel/sys/processor.hpp"

namespace ternmq::unikernel {

struct ThreadPage {
  abi::ThreadHeader header;
  int error_number;
  std::array<void*, 64> values_by_key;
};

inline ThreadPage& this_thread() { return *reinterpret_cast<ThreadPage*>(processor::thread_header()); }

}  // namespace ternmq::unikernel
