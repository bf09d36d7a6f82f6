// A set of shards.
#pragma once
#include <bit>
#include <cstdint>

#include "config/model/config.hpp"
#include "platform/machine.hpp"

namespace ternmq::broker {

class ShardSet {
  static_assert(config::shards_max == 64);

 public:
  static ShardSet only(ShardIndex shard) { return ShardSet{std::uint64_t{1} << shard}; }
  static ShardSet first(std::uint32_t count) { return ShardSet{UINT64_MAX >> (config::shards_max - count)}; }

  ShardSet() = default;
  explicit ShardSet(std::uint64_t bits) : bits_(bits) {}

  [[nodiscard]] bool empty() const { return bits_ == 0; }
  [[nodiscard]] bool has(ShardIndex shard) const { return (bits_ >> shard & 1) != 0; }
  [[nodiscard]] ShardIndex lowest() const { return static_cast<ShardIndex>(std::countr_zero(bits_)); }
  void add(ShardSet others) { bits_ |= others.bits_; }
  void set(ShardIndex shard, bool present) { bits_ = present ? bits_ | only(shard).bits_ : bits_ & ~only(shard).bits_; }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (std::uint64_t rest = bits_; rest != 0; rest &= rest - 1) {
      visit(static_cast<ShardIndex>(std::countr_zero(rest)));
    }
  }

 private:
  std::uint64_t bits_ = 0;
};

}  // namespace ternmq::broker
