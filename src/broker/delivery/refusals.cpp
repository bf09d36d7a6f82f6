#include "broker/delivery/refusals.hpp"

#include "broker/core.hpp"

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

void Refusals::announce(Strain& strain, bool is_full) {
  if (is_full != (strain.full_at_bytes != 0)) {
    strain.full_at_bytes = is_full ? core_.pressure.backlog_of(strain.recipient).bytes + 1 : 0;
    announce_filters(strain);
  }
}

void Refusals::renew(Recipient recipient) {
  if (const Backlog& backlog = core_.pressure.backlog_of(recipient); is_announced(backlog)) {
    announce_filters(*backlog.strain);
  }
}

// The new list comes before the old one is withdrawn, so a filter in both is never open in between.
void Refusals::announce_filters(Strain& strain) {
  const auto tell_all = [&](const letter::FullnessChanged& change) {
    core_.router.on_letter(core_.self, change);
    core_.others.for_each([&](ShardIndex shard) { core_.post.send(shard, change, Lane::control); });
  };
  const auto add = [&](const FilterNode& node, bool no_local) {
    tell_all({strain.filters_announced_full.emplace_back(TopicTree<Interest>::filter_of(node)), strain.announced, true,
              no_local});
  };
  const Recipient recipient = strain.recipient;
  const std::vector<std::string> old_filters = std::exchange(strain.filters_announced_full, {});
  const auto old =
      std::exchange(strain.announced, strain.full_at_bytes != 0 ? full_queue_of(recipient, core_.self) : nullptr);
  if (strain.announced != nullptr && recipient.group != nullptr) {
    add(*recipient.group->node, false);
  } else if (strain.announced != nullptr) {
    for (const Subscription& subscription : recipient.session->subscriptions) {
      if (const mqtt::SubscriptionOptions& options = subscription.subscriber().options;
          options.qos != mqtt::Qos::at_most_once) {
        add(*subscription.node, options.no_local);
      }
    }
  }
  for (const std::string& filter : old_filters) {
    tell_all({filter, old, false});
  }
}

}  // namespace ternmq::broker
