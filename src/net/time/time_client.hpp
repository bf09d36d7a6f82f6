// Polls all time servers, and computes how far to move the clock when a majority agrees.
#pragma once
#include <deque>

#include "config/model/config.hpp"
#include "net/time/time_server.hpp"

namespace ternmq::net {

// The median of the largest group of samples within one second, if that group is more than half of `server_count`. Each
// address has one vote. The result is authenticated only if authenticated samples are a majority by themselves.
[[nodiscard]] std::optional<TimeSample> count_votes(std::vector<TimeSample> samples, std::size_t server_count);

// The step towards the vote, limited to `step_max`. `is_free` lifts the limit, for the first authenticated answer.
[[nodiscard]] Duration bounded_step(const ClockState& clock, const TimeSample& vote, Duration step_max, bool is_free);

class TimeClient : Pinned {
 public:
  // The settings have passed their checks, and name a server.
  TimeClient(const config::Timekeeping& settings, Stack& stack, LogSink& log);

  // Before the stack's turn.
  void begin_turn(const ClockState& clock) { clock_ = clock; }
  // After it. Returns what to add to the wall clock.
  [[nodiscard]] Duration advance();
  [[nodiscard]] RunTime next_deadline() const;
  // The host has moved the clock, so what the servers have said no longer holds.
  void start_over();

  // Null for a tag that is not one of theirs. Their connections' tags are below 2^32.
  [[nodiscard]] TimeServer* server_of(DialTag tag) {
    return server_at(std::to_underlying(tag) - TimeServer::first_dial_tag);
  }
  [[nodiscard]] TimeServer* server_of(Tag tag) { return server_at(std::to_underlying(tag)); }
  [[nodiscard]] static Tag tag_of(DialTag tag) { return Tag{std::to_underlying(tag) - TimeServer::first_dial_tag}; }
  [[nodiscard]] bool on_datagram(const Flow& flow, Bytes packet);

 private:
  TimeServer* server_at(std::uint64_t index) { return index < servers_.size() ? &servers_[index] : nullptr; }
  Duration end_round();

  LogSink& log_;
  Duration interval_;
  Duration step_max_;
  ClockState clock_;
  tls::Owned<SSL_CTX> nts_;
  std::deque<TimeServer> servers_;
  RunTime round_at_;  // Never, while a round is under way.
  Duration retry_after_{};
  bool is_time_known_ = false;
  bool has_authenticated_ = false;
};

}  // namespace ternmq::net
