// One CPU's event loop, which connects the NIC, a network stack and a shard.
#pragma once
#include "unikernel/loop/site.hpp"

namespace ternmq::metal {

// Runs the shard whose index is this CPU's number.
[[noreturn]] void run_shard(Site* site);

}  // namespace ternmq::metal
