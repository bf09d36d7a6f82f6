// Counts every dropped message, and logs which client or group it affected without flooding the log.
#pragma once
#include <array>
#include <map>
#include <string>
#include <string_view>

#include "base/pinned.hpp"
#include "broker/model/delivery_queue.hpp"
#include "broker/model/drop_reason.hpp"

namespace ternmq::broker {

struct ShardContext;

// A subject's first drop for a reason is logged at once. Further ones are summed up at the end of a period.
class DropReporter : Pinned {
 public:
  explicit DropReporter(ShardContext& context) : context_(context) {}

  // The subject may be empty: the retained store, or a group that is gone.
  void record(DropReason reason, Recipient subject, std::string_view topic, std::uint64_t count = 1);

  [[nodiscard]] RunTime next_deadline() const { return period_ends_at_; }
  void end_period();

 private:
  struct Named {
    std::string name;
    std::uint64_t unlogged = 0;
  };
  struct Unlogged {
    std::map<std::uint64_t, Named> named;
    std::uint64_t others = 0;
  };

  std::array<Unlogged, drop_reason_info.size()> by_reason_;
  ShardContext& context_;
  RunTime period_ends_at_ = never;
};

}  // namespace ternmq::broker
