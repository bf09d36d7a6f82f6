#include "broker/delivery/refusals.hpp"

#include "broker/delivery/backpressure.hpp"
#include "broker/delivery/shared_groups.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

std::shared_ptr<const FullQueue> full_queue_of(Recipient recipient, ShardIndex shard) {
  FullQueue queue{.shard = shard};
  if (const Session* const session = recipient.session) {
    queue.session = session->id;
    queue.readers.push_back({session->name.principal(), std::string(session->client_id())});
  } else {
    recipient.group->for_each_member(
        [&](const Group::Member& it) { queue.readers.push_back({it.principal, it.client_id}); });
  }
  return std::make_shared<FullQueue>(std::move(queue));
}

}  // namespace

void Refusals::announce(BackpressureState& backpressure, bool is_full) {
  if (is_full != (backpressure.full_at_bytes != 0)) {
    backpressure.full_at_bytes = is_full ? backpressure_.backlog_of(backpressure.recipient).bytes + 1 : 0;
    announce_filters(backpressure);
  }
}

void Refusals::renew(Recipient recipient) {
  if (const DeliveryQueue& backlog = backpressure_.backlog_of(recipient); is_announced(backlog)) {
    announce_filters(*backlog.backpressure);
  }
}

// Announces the new filters before withdrawing the old, so that a filter in both lists is refused throughout.
void Refusals::announce_filters(BackpressureState& backpressure) {
  const auto broadcast = [&](const msg::FullnessChanged& change) {
    router_.on_shard_message(context_.self, change);
    context_.others.for_each([&](ShardIndex shard) { channel_.send(shard, change, Lane::control); });
  };
  const auto add = [&](const FilterNode& node, bool no_local) {
    broadcast({backpressure.filters_announced_full.emplace_back(TopicTree<Interest>::filter_of(node)),
               backpressure.announced, true, no_local});
  };
  const Recipient recipient = backpressure.recipient;
  const std::vector<std::string> old_filters = std::exchange(backpressure.filters_announced_full, {});
  const auto old = std::exchange(backpressure.announced,
                                 backpressure.full_at_bytes != 0 ? full_queue_of(recipient, context_.self) : nullptr);
  if (backpressure.announced != nullptr && recipient.group != nullptr) {
    add(*recipient.group->node, false);
  } else if (backpressure.announced != nullptr) {
    for (const Subscription& subscription : recipient.session->subscriptions) {
      if (const mqtt::SubscriptionOptions& options = subscription.subscriber().options;
          options.qos != mqtt::Qos::at_most_once) {
        add(*subscription.node, options.no_local);
      }
    }
  }
  for (const std::string& filter : old_filters) {
    broadcast({filter, old, false});
  }
}

}  // namespace ternmq::broker
