// One CPU's event loop: it joins the card, a network stack and a shard.
#pragma once
#include "unikernel/loop/site.hpp"

namespace ternmq::metal {

// The shard's index is the CPU's.
[[noreturn]] void run_shard(Site* site);

}  // namespace ternmq::metal
