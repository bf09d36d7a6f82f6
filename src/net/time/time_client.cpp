#include "net/time/time_client.hpp"

#include <algorithm>

#include "base/assert.hpp"
#include "base/text.hpp"

namespace ternmq::net {

using namespace std::chrono_literals;

std::optional<TimeSample> count_votes(std::vector<TimeSample> samples, std::size_t server_count) {
  for (auto it = samples.begin(); it != samples.end();) {
    const auto twin = std::ranges::find(samples.begin(), it, it->from, &TimeSample::from);
    if (twin != it) {
      *twin = it->is_authenticated ? *it : *twin;
    }
    it = twin != it ? samples.erase(it) : it + 1;
  }
  std::ranges::sort(samples, {}, &TimeSample::wall_at_zero);
  std::span<const TimeSample> most;
  for (auto first = samples.begin(); first != samples.end(); ++first) {
    const auto end = std::ranges::upper_bound(samples, first->wall_at_zero + 1s, {}, &TimeSample::wall_at_zero);
    most = std::cmp_greater(end - first, most.size()) ? std::span<const TimeSample>(first, end) : most;
  }
  if (2 * most.size() <= server_count) {
    return std::nullopt;
  }
  const auto authenticated = static_cast<std::size_t>(std::ranges::count(most, true, &TimeSample::is_authenticated));
  return TimeSample{.wall_at_zero = most[most.size() / 2].wall_at_zero,
                    .is_authenticated = 2 * authenticated > server_count};
}

Duration bounded_step(const ClockState& clock, const TimeSample& vote, Duration step_max, bool is_free) {
  const Duration wanted = vote.wall_at_zero - clock.wall_at_zero;
  if (is_free) {
    return wanted;
  }
  // The true time is never before the floor. So a step up to the floor is unlimited, and only NTS may step below it.
  const Duration above_floor = clock.wall_at_zero + clock.now.time_since_epoch() - clock.floor.time_since_epoch();
  const Duration back = vote.is_authenticated ? step_max : std::clamp(above_floor, Duration{}, step_max);
  return std::clamp(wanted, -back, step_max + std::max(-above_floor, Duration{}));
}

TimeClient::TimeClient(const config::Timekeeping& settings, Stack& stack, LogSink& log)
    : log_(log),
      interval_(std::chrono::seconds{settings.interval_s}),
      step_max_(std::chrono::seconds{settings.step_max_s}) {
  if (!settings.nts.empty()) {
    auto context = tls::make_nts_context(settings.nts_ca.content);
    TERNMQ_ASSERT(context.has_value());
    nts_ = std::move(*context);
  }
  for (const std::string& address : settings.sntp) {
    servers_.emplace_back(stack, clock_, static_cast<std::uint32_t>(servers_.size()), address, nullptr);
  }
  for (const std::string& address : settings.nts) {
    servers_.emplace_back(stack, clock_, static_cast<std::uint32_t>(servers_.size()), address, nts_.get());
  }
}

Duration TimeClient::advance() {
  if (round_at_ != never && clock_.now < round_at_) {
    return {};
  }
  const bool begins = std::exchange(round_at_, never) != never;
  for (TimeServer& server : servers_) {
    begins ? server.begin(is_time_known_) : server.advance();
  }
  return std::ranges::all_of(servers_, &TimeServer::is_done) ? end_round() : Duration{};
}

RunTime TimeClient::next_deadline() const {
  RunTime due = round_at_;
  for (const TimeServer& server : servers_) {
    due = std::min(due, server.next_deadline());
  }
  return due;
}

void TimeClient::start_over() {
  is_time_known_ = has_authenticated_ = false;
  round_at_ = round_at_ == never ? never : clock_.now;
}

bool TimeClient::on_datagram(const Flow& flow, Bytes packet) {
  return std::ranges::any_of(servers_, [&](TimeServer& it) { return it.on_datagram(flow, packet); });
}

Duration TimeClient::end_round() {
  std::vector<TimeSample> samples;
  for (const TimeServer& server : servers_) {
    if (const auto& outcome = server.outcome()) {
      samples.push_back(*outcome);
    } else {
      log_.print(LogLevel::info, "the time server {} gave no usable time: {}", quote(server.address()),
                 outcome.error());
    }
  }
  const std::optional<TimeSample> vote = count_votes(samples, servers_.size());
  retry_after_ = vote ? Duration{} : std::clamp<Duration>(2 * retry_after_, 16s, interval_);
  round_at_ = clock_.now + (vote ? interval_ : retry_after_);
  if (!vote) {
    log_.print(LogLevel::warning,
               "the clock was not adjusted: {} of {} time servers answered, and no majority agrees within a second",
               samples.size(), servers_.size());
    return {};
  }
  const Duration step = bounded_step(clock_, *vote, step_max_, vote->is_authenticated && !has_authenticated_);
  const Duration rest = vote->wall_at_zero - clock_.wall_at_zero - step;
  const bool is_news = !is_time_known_ || std::chrono::abs(step) >= 1s;
  has_authenticated_ = has_authenticated_ || vote->is_authenticated;
  is_time_known_ = rest == Duration{};
  if (!is_time_known_) {
    log_.print(LogLevel::warning,
               "the clock moved by {} s, the most allowed in one step; the time servers differ by {} s more", step / 1s,
               rest / 1s);
  } else {
    log_.print(is_news ? LogLevel::notice : LogLevel::debug, "the clock moved by {} ms, according to {}", step / 1ms,
               vote->is_authenticated ? "NTS" : "SNTP");
  }
  return step;
}

}  // namespace ternmq::net
