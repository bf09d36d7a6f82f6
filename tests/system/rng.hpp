// A run's only source of randomness. It avoids the standard distributions, which differ between library versions.
#pragma once
#include <algorithm>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <iterator>

#include "base/bytes.hpp"
#include "base/time.hpp"

namespace ternmq::simulation {

using namespace std::chrono_literals;

// The order in which a call's arguments are evaluated differs by compiler, so no call may draw for two of them.
class Rng {
 public:
  explicit Rng(std::uint64_t seed) : state_(seed) { state_ = next(); }

  // SplitMix64.
  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9E37'79B9'7F4A'7C15;
    bits = (bits ^ bits >> 30) * 0xBF58'476D'1CE4'E5B9;
    bits = (bits ^ bits >> 27) * 0x94D0'49BB'1331'11EB;
    return bits ^ bits >> 31;
  }

  std::uint32_t below(std::size_t limit) { return static_cast<std::uint32_t>(next() % limit); }
  std::uint32_t seed() { return static_cast<std::uint32_t>(next()); }
  bool percent(unsigned chance) { return below(100) < chance; }

  // Each order of magnitude is as likely as the next.
  Duration span(Duration shortest, Duration longest) {
    const Duration low = shortest * (1LL << below(std::bit_width(static_cast<std::uint64_t>(longest / shortest))));
    return std::min(longest, low + Duration{next() % low.count()});
  }

  template <typename Value>
  Value pick(std::initializer_list<Value> choices) {
    return choices.begin()[below(choices.size())];
  }
  auto& one_of(auto& choices) { return choices[below(std::size(choices))]; }

  void fill(MutableBytes out) {
    std::ranges::generate(out, [&] { return static_cast<std::uint8_t>(next()); });
  }

 private:
  std::uint64_t state_;
};

}  // namespace ternmq::simulation
