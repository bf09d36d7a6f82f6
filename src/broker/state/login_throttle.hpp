// Counts wrong passwords by address and name together, so that one guesser cannot lock out a NAT's other users.
#pragma once
#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

#include "base/time.hpp"
#include "config/model/config.hpp"

namespace ternmq::broker {

// Shared by all shards, without a lock: two failures at the same instant may count as one.
class LoginThrottle {
 public:
  struct Key {
    std::uint64_t hash;
    bool is_account;  // Unknown names have their own table, so they cannot evict a real account's count.
  };

  [[nodiscard]] bool is_locked(Key key, RunTime now, const config::Access& settings);
  void note_failure(Key key, RunTime now, const config::Access& settings);
  void note_success(Key key, RunTime now);

 private:
  struct Entry {
    std::uint32_t forget_at_s;
    std::uint32_t tag : 24;
    std::uint32_t failures : 8;
  };
  using Bucket = std::array<std::atomic<Entry>, 8>;

  // The key's entry and its failure count. For a new key: the entry with the fewest failures, to replace, and 0.
  std::pair<std::atomic<Entry>*, std::uint32_t> find(Key key, RunTime now);

  std::array<std::array<Bucket, 1024>, 2> tables_{};
};

}  // namespace ternmq::broker
