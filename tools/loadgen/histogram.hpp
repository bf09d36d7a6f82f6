// Counts durations in log-linear buckets: 128 to each power of two, so that a quantile is under 1 % too high.
#pragma once
#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <vector>

namespace ternmq::load {

class Histogram {
 public:
  using Duration = std::chrono::nanoseconds;

  void add(Duration duration) {
    const auto value = static_cast<std::uint64_t>(std::max<std::int64_t>(duration.count(), 0));
    const std::uint64_t shift = std::bit_width(value >> (step_bits + 1));
    ++counts_[(shift << step_bits) + (value >> shift)];
    ++total_;
    max_ = std::max(max_, value);
  }

  void add(const Histogram& other) {
    std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus{});
    total_ += other.total_;
    max_ = std::max(max_, other.max_);
  }

  [[nodiscard]] bool empty() const { return total_ == 0; }

  // No less than `share` of the durations are at or under the result.
  [[nodiscard]] Duration quantile(double share) const {
    const double rank = std::max(1.0, std::ceil(share * static_cast<double>(total_)));
    std::uint64_t seen = 0;
    for (std::uint64_t bucket = 0; bucket < counts_.size(); ++bucket) {
      seen += counts_[bucket];
      if (static_cast<double>(seen) >= rank) {
        const std::uint64_t shift = std::max<std::uint64_t>(bucket >> step_bits, 1) - 1;
        return Duration(std::min(max_, ((bucket - (shift << step_bits) + 1) << shift) - 1));
      }
    }
    return Duration(max_);
  }

 private:
  static constexpr unsigned step_bits = 7;

  std::vector<std::uint64_t> counts_ = std::vector<std::uint64_t>((64 - step_bits) << step_bits);
  std::uint64_t total_ = 0;
  std::uint64_t max_ = 0;
};

}  // namespace ternmq::load
