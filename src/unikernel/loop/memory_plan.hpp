// Divides the machine's memory between its uses. There is no swap, so work that would not fit is refused in advance.
#pragma once
#include <cstddef>

#include "base/bytes.hpp"

namespace ternmq::unikernel {

inline constexpr std::size_t shard_bytes_min = 12 * mib;

struct MemoryPlan {
  std::size_t nic_bytes;
  // For each shard.
  std::size_t inbox_bytes;
  std::size_t tcp_bytes;
  std::size_t pool_bytes;
};

MemoryPlan plan_memory(std::uint32_t shard_count);
// A separate check, because the broker's memory budget does not count what TLS 1.2 connections keep in OpenSSL.
bool has_room_for_handshake();

}  // namespace ternmq::unikernel
