// Has every shard refuse the QoS 1 and 2 publishes that would reach a full queue, so that their publishers keep them.
#pragma once
#include "broker/model/delivery_queue.hpp"
#include "broker/model/part.hpp"

namespace ternmq::broker {

class Refusals : public Part {
 public:
  using Part::Part;

  [[nodiscard]] static bool is_announced(const Backlog& backlog) {
    return backlog.strain != nullptr && backlog.strain->full_at_bytes != 0;
  }

  void announce(Strain& strain, bool is_full);
  // After its filters, its principal or its members have changed.
  void renew(Recipient recipient);

 private:
  void announce_filters(Strain& strain);
};

}  // namespace ternmq::broker
