// Round-trip time estimation (RFC 6298) and congestion control (CUBIC, RFC 9438).
#pragma once
#include <cstdint>

#include "base/time.hpp"

namespace ternmq::net {

inline constexpr std::uint32_t initial_window_segments = 10;
inline constexpr std::uint32_t congestion_window_max = 4 * 1024 * 1024;

class RoundTrip {
 public:
  void add_sample(Duration sample);

  [[nodiscard]] bool is_known() const { return smoothed_us_ != 0; }
  [[nodiscard]] Duration smoothed() const { return std::chrono::microseconds{smoothed_us_}; }
  [[nodiscard]] Duration least() const { return std::chrono::microseconds{least_us_}; }
  [[nodiscard]] Duration timeout(unsigned doublings) const;

 private:
  std::uint32_t smoothed_us_ = 0;
  std::uint32_t variation_us_ = 0;
  std::uint32_t least_us_ = 0;
};

// In bytes.
struct CongestionWindow {
  std::uint32_t size = 0;
  std::uint32_t threshold = congestion_window_max;
};

class Cubic {
 public:
  struct Step {
    std::uint32_t delivered_bytes;
    std::uint32_t mss;
    Duration round_trip;
    RunTime now;
  };

  void grow(CongestionWindow& window, Step step);
  // For an acknowledgement while the sender was not limited by the window: that time does not advance the curve.
  void rest(RunTime now);
  // These set the threshold, and leave the window's size to the caller.
  void on_loss(CongestionWindow& window, std::uint32_t mss);
  void on_timeout() { *this = {}; }

 private:
  void begin_epoch(std::uint32_t window_bytes, const Step& step);
  [[nodiscard]] std::int64_t curve(Duration since_epoch, std::uint32_t mss) const;

  RunTime epoch_ = never;
  RunTime stepped_at_;
  std::uint64_t reno_window_ = 0;  // W_est, in 65536ths of a byte.
  std::uint64_t credit_ = 0;       // Growth of less than a byte, times the window.
  std::uint32_t plateau_bytes_ = 0;
  std::uint32_t plateau_after_ms_ = 0;
  std::uint32_t bytes_before_loss_ = 0;
};

}  // namespace ternmq::net
