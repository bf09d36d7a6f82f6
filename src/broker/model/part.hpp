// The base of the parts that make up a shard.
#pragma once
#include "base/pinned.hpp"

namespace ternmq::broker {

struct Core;

// A part owns one kind of state, and reaches the others through the core.
class Part : Pinned {
 public:
  explicit Part(Core& core) : core_(core) {}

 protected:
  Core& core_;
};

}  // namespace ternmq::broker
