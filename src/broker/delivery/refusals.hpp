// Has every shard refuse the QoS 1 and 2 publishes that would reach a full queue, so that their publishers keep them.
#pragma once
#include "base/pinned.hpp"
#include "broker/model/delivery_queue.hpp"

namespace ternmq::broker {

class Backpressure;
class Router;
class ShardChannel;
struct ShardContext;

class Refusals : Pinned {
 public:
  Refusals(ShardContext& context, ShardChannel& channel, Router& router, Backpressure& backpressure)
      : context_(context), channel_(channel), router_(router), backpressure_(backpressure) {}

  [[nodiscard]] static bool is_announced(const DeliveryQueue& backlog) {
    return backlog.backpressure != nullptr && backlog.backpressure->full_at_bytes != 0;
  }

  void announce(BackpressureState& backpressure, bool is_full);
  // After its filters, its principal or its members have changed.
  void renew(Recipient recipient);

 private:
  void announce_filters(BackpressureState& backpressure);

  ShardContext& context_;
  ShardChannel& channel_;
  Router& router_;
  Backpressure& backpressure_;
};

}  // namespace ternmq::broker
