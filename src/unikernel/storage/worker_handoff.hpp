// The memory window that the broker and the worker share. A word in its last page says which of them may use it.
#pragma once
#include "storage/volume/worker_link.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {

static_assert(abi::window_bytes == storage::window_bytes + abi::page_bytes);

inline MutableBytes shared_window() {
  return {processor::at_address<std::uint8_t>(kernel::start().window.address), storage::window_bytes};
}

inline std::atomic<abi::Program>& window_owner() {
  return *processor::at_address<std::atomic<abi::Program>>(kernel::start().window.address + storage::window_bytes);
}

}  // namespace ternmq::unikernel
