// What all layers of one stack share.
#pragma once
#include <algorithm>
#include <bit>

#include "base/block_pool.hpp"
#include "base/log.hpp"
#include "base/time.hpp"
#include "net/link/stack_handler.hpp"
#include "net/wire/counters.hpp"

namespace ternmq::net {

struct Context {
  StackHandler& handler;
  LogSink& log;
  ThrottledLog warnings{log};
  RunTime now;
  Counters counters;
  BlockPool pool;
  std::uint64_t draws = 0;

  void drop(Fault fault) { ++counters.faults[std::to_underlying(fault)]; }

  // Stacks may share the key, so the time is hashed too.
  std::uint64_t random() {
    const std::array<std::uint64_t, 2> input{++draws, static_cast<std::uint64_t>(now.time_since_epoch().count())};
    return handler.keyed_digest(std::bit_cast<std::array<std::uint8_t, sizeof(input)>>(input));
  }

  // A flow to the peer from a random local port (RFC 6056, 3.3.1). Nothing if no free port was found.
  template <typename IsFree>
  std::optional<Flow> draw_flow(const Ip& remote, std::uint16_t remote_port, IsFree is_free) {
    constexpr int tries_max = 4096;  // With 64 stacks, only one port in 64 is steered to this one.
    for (int tries = 0; tries < tries_max; ++tries) {
      const Flow flow{remote, remote_port, static_cast<std::uint16_t>(random() | 0x8000)};
      if (handler.may_begin(flow) && is_free(flow)) {
        return flow;
      }
    }
    return std::nullopt;
  }
};

// Rate-limits replies that anyone can provoke. It allows a burst of one second's worth.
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
