#include "net/tcp/congestion.hpp"

#include <algorithm>
#include <cstdlib>

namespace ternmq::net {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr Duration timeout_margin_min = milliseconds{200};  // Covers a peer's delayed acknowledgement.
constexpr Duration timeout_max = seconds{60};
constexpr unsigned fraction_bits = 16;

std::uint32_t cube_root(std::uint64_t number) {
  std::uint64_t root = 0;
  for (std::uint64_t bit = 1U << 20; bit != 0; bit /= 2) {
    if (const std::uint64_t tried = root + bit; tried * tried * tried <= number) {
      root = tried;
    }
  }
  return static_cast<std::uint32_t>(root);
}

}  // namespace

void RoundTrip::add_sample(Duration sample) {
  const std::int64_t sample_us = std::clamp<Duration>(sample, microseconds{1}, timeout_max) / microseconds{1};
  if (!is_known()) {
    smoothed_us_ = least_us_ = static_cast<std::uint32_t>(sample_us);
    variation_us_ = smoothed_us_ / 2;
    return;
  }
  variation_us_ =
      static_cast<std::uint32_t>((3 * std::int64_t{variation_us_} + std::abs(sample_us - smoothed_us_)) / 4);
  smoothed_us_ = static_cast<std::uint32_t>((7 * std::int64_t{smoothed_us_} + sample_us) / 8);
  least_us_ = std::min(least_us_, static_cast<std::uint32_t>(sample_us));
}

Duration RoundTrip::timeout(unsigned doublings) const {
  const Duration first =
      is_known() ? smoothed() + std::max<Duration>(4 * microseconds{variation_us_}, timeout_margin_min) : seconds{1};
  return std::min(first * (1 << std::min(doublings, 10U)), timeout_max);
}

void Cubic::grow(CongestionWindow& window, Step step) {
  if (window.size < window.threshold) {
    const std::uint32_t used = std::min(step.delivered_bytes, window.threshold - window.size);
    window.size += used;
    step.delivered_bytes -= used;
  }
  if (step.delivered_bytes == 0) {
    return;
  }
  if (epoch_ == never) {
    begin_epoch(window.size, step);
  }
  stepped_at_ = step.now;
  const std::int64_t size = window.size;
  const std::uint64_t delivered = std::min(step.delivered_bytes, window.size);

  // Section 4.3: 9/17 of a segment a round trip matches Reno's average, up to the window that last met a loss.
  const std::uint64_t reno_step = (delivered * step.mss << fraction_bits) / size;
  reno_window_ += reno_window_ >> fraction_bits >= bytes_before_loss_ ? reno_step : reno_step * 9 / 17;

  const std::int64_t target = std::clamp(curve(step.now - epoch_ + step.round_trip, step.mss), size, size * 3 / 2);
  credit_ += (target - size) * delivered;
  const std::uint64_t grown = std::max<std::uint64_t>(size + credit_ / size, reno_window_ >> fraction_bits);
  credit_ %= size;
  window.size = static_cast<std::uint32_t>(std::min<std::uint64_t>(grown, congestion_window_max));
}

void Cubic::rest(RunTime now) {
  if (epoch_ != never) {
    epoch_ += now - stepped_at_;
    stepped_at_ = now;
  }
}

void Cubic::on_loss(CongestionWindow& window, std::uint32_t mss) {
  plateau_bytes_ = window.size < plateau_bytes_ ? window.size * 17 / 20 : window.size;  // Section 4.7.
  bytes_before_loss_ = window.size;
  epoch_ = never;
  window.threshold = std::max(window.size * 7 / 10, 2 * mss);
}

// RFC 9438's constant C is 0.4 segments per second cubed.
void Cubic::begin_epoch(std::uint32_t window_bytes, const Step& step) {
  epoch_ = step.now;
  credit_ = 0;
  reno_window_ = std::uint64_t{window_bytes} << fraction_bits;
  plateau_bytes_ = std::max(plateau_bytes_, window_bytes);
  plateau_after_ms_ = cube_root(std::uint64_t{plateau_bytes_ - window_bytes} * 2'500'000'000 / step.mss);
}

std::int64_t Cubic::curve(Duration since_epoch, std::uint32_t mss) const {
  const std::int64_t ms = std::min<std::int64_t>(since_epoch / milliseconds{1} - plateau_after_ms_, 100'000);
  return plateau_bytes_ + ms * ms * ms / 1000 * mss / 2'500'000;
}

}  // namespace ternmq::net
