// Has every shard refuse the QoS 1 and 2 publishes that would reach a full queue, so that their publishers keep them.
#pragma once
#include "broker/model/delivery_queue.hpp"
#include "broker/model/part.hpp"

namespace ternmq::broker {

class Refusals : public Part {
 public:
  using Part::Part;

  [[nodiscard]] static bool is_announced(const DeliveryQueue& backlog) {
    return backlog.backpressure != nullptr && backlog.backpressure->full_at_bytes != 0;
  }

  void announce(BackpressureState& backpressure, bool is_full);
  // After its filters, its principal or its members have changed.
  void renew(Recipient recipient);

 private:
  void announce_filters(BackpressureState& backpressure);
};

}  // namespace ternmq::broker
