// One CPU's event loop, which connects the NIC, a network stack and a shard.
#pragma once
#include "unikernel/loop/shared_machine_state.hpp"

namespace ternmq::unikernel {

// Runs the shard whose index is this CPU's number.
[[noreturn]] void run_shard(SharedMachineState* machine_state);

}  // namespace ternmq::unikernel
