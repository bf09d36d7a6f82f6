// Queues the connections that wait for a TLS handshake or a password hash, and detects overload.
#pragma once
#include "broker/transport/fair_queue.hpp"

namespace ternmq::broker {

// Adaptive LIFO. Under overload, FIFO would serve only clients that are about to time out. So an entry that has waited
// a second becomes stale. Stale entries are served after all fresh ones, newest first.
class AdmissionQueue {
 public:
  void push(const FairQueue::Entry& entry) {
    // Clients retransmit SYNs in waves with growing gaps. A wave after a quiet period counts as a new burst.
    if (entry.since - busy_at_ > stale_after) {
      behind_since_ = never;
    }
    fresh_.push(entry);
  }
  void erase(ConnectionId connection) {
    fresh_.erase(connection);
    stale_.erase(connection);
  }
  [[nodiscard]] std::size_t size() const { return fresh_.size() + stale_.size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] bool is_long() const { return size() >= per_source_share; }

  // The entry to serve next. The queue must not be empty. The entry stays queued until it is erased.
  [[nodiscard]] FairQueue::Entry next(RunTime now) {
    while (!fresh_.empty()) {
      const FairQueue::Entry oldest = fresh_.oldest_of(fresh_.next_source());
      busy_at_ = fresh_.size() >= per_source_share ? now : busy_at_;
      if (now - oldest.since < stale_after) {
        return oldest;
      }
      behind_since_ = std::min(behind_since_, now);
      fresh_.erase(oldest.connection);
      stale_.push(oldest);
    }
    return stale_.newest_of(stale_.next_source());
  }

  [[nodiscard]] bool is_crowded(RunTime now) const { return fresh_.size() >= crowded_size && is_overloaded(now); }
  [[nodiscard]] bool has_share_of(SourcePrefix source, RunTime now) const {
    return is_overloaded(now) && fresh_.count_of(source) >= per_source_share;
  }

 private:
  // A mass reconnect is accepted in full and waits here. Connections are refused only under sustained overload.
  [[nodiscard]] bool is_overloaded(RunTime now) const {
    return behind_since_ != never && now - behind_since_ >= overload_after && now - busy_at_ <= stale_after;
  }

  static constexpr Duration stale_after = std::chrono::seconds{1};
  static constexpr Duration overload_after = std::chrono::seconds{2};
  static constexpr std::size_t crowded_size = 32;
  static constexpr std::size_t per_source_share = 8;

  FairQueue fresh_;
  FairQueue stale_;
  RunTime behind_since_ = never;
  RunTime busy_at_;
};

}  // namespace ternmq::broker
