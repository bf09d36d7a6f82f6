// What all layers of one stack share.
#pragma once
#include <algorithm>

#include "base/block_pool.hpp"
#include "base/log.hpp"
#include "base/time.hpp"
#include "net/counters.hpp"
#include "net/owner.hpp"

namespace ternmq::net {

struct Context {
  Owner& owner;
  LogSink& log;
  ThrottledLog warnings{log};
  RunTime now;
  Counters counters;
  BlockPool pool;

  void drop(Fault fault) { ++counters.faults[std::to_underlying(fault)]; }
};

// Bounds replies that anyone can provoke. A second's worth may go at once.
class ReplyLimit {
 public:
  explicit ReplyLimit(int per_second) : cost_(Duration{std::chrono::seconds{1}} / per_second) {}

  [[nodiscard]] bool allows(Context& context) {
    if (paid_until_ >= context.now + std::chrono::seconds{1}) {
      ++context.counters.replies_limited;
      return false;
    }
    paid_until_ = std::max(paid_until_, context.now) + cost_;
    return true;
  }

 private:
  Duration cost_;
  RunTime paid_until_;
};

}  // namespace ternmq::net
