// Flows that were refused after their SYN was answered. Their peers consider them open and keep sending. Those segments
// must be dropped cheaply, and never be accepted as a SYN cookie.
#pragma once
#include <cstdint>
#include <vector>

namespace ternmq::net {

// A flow is named by its keyed hash. A later one may take its place.
class RefusedFlows {
 public:
  void add(std::uint64_t hash) {
    marks_.resize(places);
    marks_[hash % places] = mark_of(hash);
  }
  void remove(std::uint64_t hash) {
    if (has(hash)) {
      marks_[hash % places] = 0;
    }
  }
  [[nodiscard]] bool has(std::uint64_t hash) const { return !marks_.empty() && marks_[hash % places] == mark_of(hash); }

 private:
  static constexpr std::size_t places = 8192;

  static std::uint32_t mark_of(std::uint64_t hash) { return static_cast<std::uint32_t>(hash >> 32) | 1; }

  std::vector<std::uint32_t> marks_;
};

}  // namespace ternmq::net
