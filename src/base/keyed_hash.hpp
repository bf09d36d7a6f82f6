// A fast hash under a secret key, so that clients cannot pick names that collide.
#pragma once
#include <array>
#include <cstdint>
#include <string_view>

namespace ternmq {

struct KeyedHash {
  std::array<std::uint8_t, 192> key{};  // Random, and the same on every shard.

  std::uint64_t operator()(std::string_view text) const;
};

}  // namespace ternmq
