// What one shard counts. Only that shard writes, so a count costs no more than a plain addition, and any may read.
#pragma once
#include <array>
#include <atomic>

#include "base/containers/spsc_ring.hpp"
#include "broker/model/drop_reason.hpp"

namespace ternmq::broker {

class Counter {
 public:
  void operator+=(std::uint64_t amount) { value_.store(read() + amount, std::memory_order_relaxed); }
  void operator-=(std::uint64_t amount) { value_.store(read() - amount, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t read() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

struct alignas(cache_line_bytes) Counters {
  Counter received_bytes;
  Counter sent_bytes;
  Counter received_packets;
  Counter sent_packets;
  Counter received_messages;
  Counter sent_messages;
  Counter received_payload_bytes;
  Counter sent_payload_bytes;

  Counter accepted_connections;
  Counter logins;
  Counter refusals;
  Counter turned_away;
  Counter shed_connections;
  Counter paced;
  Counter stalls;
  Counter turns;  // For the watchdog. It stays 0 during recovery, which may take one long turn.
  Counter expired_sessions;
  Counter overrun_sessions;
  Counter tls_handshakes;
  Counter tls_resumptions;
  Counter tls_failures;

  // Gauges: these also decrease.
  Counter clients;
  Counter shared_subscriptions;
  Counter queued_messages;
  Counter queued_bytes;

  std::array<Counter, drop_reason_info.size()> drops;
};

}  // namespace ternmq::broker
