#include "broker/protocol/rate_limiter.hpp"

#include "broker/state/flow_control.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

constexpr Duration allowance = std::chrono::seconds{1};
// PINGREQ is handled even during a hold, so it needs a limit of its own.
constexpr std::uint32_t pings_while_held_max = 1000;
constexpr mqtt::Violation pings_too_often{mqtt::Reason::message_rate_too_high, "it floods the broker with PINGREQ"};

Duration time_for(std::size_t amount, std::uint32_t per_second) {
  return per_second == 0 ? Duration{} : allowance * static_cast<std::int64_t>(amount) / per_second;
}

}  // namespace

const mqtt::Violation* RateLimiter::charge(Connection& connection, const mqtt::Frame& frame) {
  using enum mqtt::PacketType;
  const mqtt::PacketType type = frame.type();
  const bool is_answer = type >= puback && type <= pubcomp;
  if (is_answer || connection.session == nullptr) {
    return nullptr;
  }
  const RunTime now = context_.now.run;
  Debt& debt = debts_[connection.id.slot];
  if (debt.connection != connection.id) {
    debt.connection = connection.id;
    debt.paid_at = now;
    debt.holds = false;
    timers_.set(debt, now + allowance);
  }
  if (debt.holds && type == pingreq) {
    return ++debt.pings_while_held > pings_while_held_max ? &pings_too_often : nullptr;
  }
  debt.paid_at =
      std::max(debt.paid_at, now) + std::max(time_for(1, context_.limits.device_packets_per_s),
                                             time_for(frame.whole.size(), context_.limits.device_bytes_per_s));
  if (!debt.holds && debt.paid_at >= now + allowance) {
    debt.holds = true;
    debt.pings_while_held = 0;
    FlowControl::hold(connection);
    context_.counters.paced += 1;
    // Wait an extra 20 ms, so that a high rate does not need a timer wake-up for each packet.
    timers_.set(debt, debt.paid_at - allowance + std::chrono::milliseconds{20});
  }
  return nullptr;
}

void RateLimiter::advance() {
  timers_.expire<Debt>(context_.now.run, [&](Debt& debt) {
    if (std::exchange(debt.holds, false)) {
      flow_control_.release(debt.connection);
    }
    if (debt.paid_at > context_.now.run) {
      timers_.set(debt, debt.paid_at);
    } else {
      debts_.erase(std::uint32_t{debt.connection.slot});
    }
  });
}

}  // namespace ternmq::broker
