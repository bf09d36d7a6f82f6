// Reports the queues that have used half of their share: in the log, and to every shard for the metrics and `status`.
#pragma once
#include <map>

#include "base/pinned.hpp"
#include "broker/delivery/queue_shares.hpp"

namespace ternmq::broker {

class Backpressure;
class ShardChannel;
struct ShardContext;

class QueueWarnings : Pinned {
 public:
  QueueWarnings(ShardContext& context, ShardChannel& channel, Backpressure& backpressure)
      : context_(context), channel_(channel), backpressure_(backpressure) {}
  using Warnings = std::map<std::uint64_t, std::shared_ptr<const QueueWarning>>;

  [[nodiscard]] static bool is_high(QueueShares::Level level) { return level.percent >= 50 || level.is_full; }

  void update(BackpressureState& backpressure, QueueShares::Level level);
  void on_shard_message(ShardIndex from, const msg::QueueWarningChanged& change);

  [[nodiscard]] const Warnings& all() const { return warnings_; }

 private:
  [[nodiscard]] bool needs_warning(const BackpressureState& backpressure, QueueShares::Level level) const;
  [[nodiscard]] QueueWarning compose(Recipient recipient, QueueShares::Level level) const;
  void broadcast(std::uint64_t number, const std::shared_ptr<const QueueWarning>& warning);

  ShardContext& context_;
  ShardChannel& channel_;
  Backpressure& backpressure_;
  Warnings warnings_;  // Of all shards, by number.
  std::size_t own_count_ = 0;
  std::uint64_t last_serial_ = 0;
};

}  // namespace ternmq::broker
