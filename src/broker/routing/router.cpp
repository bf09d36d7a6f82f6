#include "broker/routing/router.hpp"

#include <algorithm>
#include <bit>

#include "broker/auth/authorizer.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/model/reserved_topics.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/store/telemetry_writer.hpp"

namespace ternmq::broker {
namespace {

constexpr std::size_t cached_bytes_max = 16 * mib;

// A power of two. The limit on sessions is fitted to the machine's memory.
std::size_t cache_slots_for(const ShardContext& context) {
  return std::clamp<std::size_t>(std::bit_floor(context.limits.sessions_max / 16 / context.shared.shard_count), 4096,
                                 16384);
}

std::size_t bytes_of(const Route& route) {
  return route.topic.capacity() + route.targets.capacity() * sizeof(Target) + route.groups.capacity() * sizeof(void*) +
         route.subscription_ids.capacity() * sizeof(std::uint32_t);
}

bool needs_stored_copy(const Session& session, mqtt::Qos qos) {
  return session.is_durable && !session.drops_all && qos != mqtt::Qos::at_most_once;
}

std::uint32_t durable_weight(const Subscriber& subscriber) {
  return needs_stored_copy(*subscriber.session, subscriber.options.qos) ? 1 : 0;
}

bool is_sparkplug_birth(std::string_view topic) {
  return topic.starts_with("spBv1.0/") &&
         (mqtt::covers("spBv1.0/+/NBIRTH/+", topic) || mqtt::covers("spBv1.0/+/DBIRTH/+/+", topic));
}

Service service_of(std::string_view topic, const config::Config& config) {
  // Such a request may hold passwords, so it goes to no subscriber even where nothing serves it.
  if (topic.starts_with(control_root) &&
      (config.dialect == config::Dialect::mosquitto || config.access.dynamic_security != nullptr)) {
    return Service::control;
  }
  if (topic == telemetry_request_topic) {
    return Service::telemetry;
  }
  return topic == console_topic || topic == management_topic ? Service::admin : Service::none;
}

}  // namespace

Router::Router(ShardContext& context, TelemetryWriter& telemetry_writer, ShardChannel& channel, Authorizer& authorizer)
    : context_(context),
      telemetry_writer_(telemetry_writer),
      channel_(channel),
      authorizer_(authorizer),
      tree_(context.shared.hash),
      full_queues_(context.shared.hash),
      cache_(cache_slots_for(context)),
      marks_(cache_.size()) {}

mqtt::Parsed<Route*> Router::look_up(std::string_view topic) {
  const std::uint64_t hash = context_.shared.hash(topic);
  const auto mark = static_cast<std::uint16_t>(hash >> 48);
  const std::size_t set = hash & (marks_.size() - slots_per_set);
  std::size_t index = set;
  bool is_repeated = false;
  for (std::size_t at = set; at < set + slots_per_set; ++at) {  // Without branches, since the slot is unpredictable.
    index = marks_[at] == mark ? at : index;
    is_repeated |= marks_[at] == mark;
  }
  if (!is_repeated) {
    index = set + (++misses_ * 0x9E3779B97F4A7C15 >> 32) % slots_per_set;
    marks_[index] = mark;
  }
  std::unique_ptr<Route>& slot = cache_[index];
  const bool is_known = is_repeated && slot != nullptr && slot->topic == topic;
  if (is_known && slot->generation == generation_) {
    return last_ = slot.get();
  }
  if (!is_known) {
    if (const mqtt::Violation* const violation = mqtt::check_topic_name(topic)) {
      return std::unexpected(violation);
    }
    if (topic.size() >= context_.limits.topic_levels_max &&
        mqtt::count_levels(topic) > context_.limits.topic_levels_max) {
      return std::unexpected(&mqtt::violation::topic_too_deep);
    }
  }
  const std::size_t bytes_before = is_repeated && slot != nullptr ? bytes_of(*slot) : 0;
  if (is_repeated && slot == nullptr) {
    slot = std::make_unique<Route>();
  }
  last_ = is_repeated ? slot.get() : &uncached_;
  if (!is_known) {
    last_->topic = topic;
    last_->permitted = {};
    last_->is_logged = telemetry_writer_.logs(topic);
    last_->service = service_of(topic, context_.config);
  }
  build(*last_);
  if (is_repeated) {
    account_for(*last_, bytes_before);
  }
  return last_;
}

void Router::invalidate_permissions() {
  invalidate_routes();
  for (const std::unique_ptr<Route>& slot : cache_) {
    if (slot != nullptr) {
      slot->permitted = {};
    }
  }
}

void Router::account_for(Route& route, std::size_t bytes_before) {
  cached_bytes_ += bytes_of(route) - bytes_before;
  if (cached_bytes_ > cached_bytes_max + bytes_of(route)) {
    for (std::unique_ptr<Route>& slot : cache_) {
      if (slot.get() != &route) {
        slot.reset();
      }
    }
    cached_bytes_ = bytes_of(route);
  }
}

void Router::note_full_queues(Route& route) {
  const auto may_receive = [&](const FullQueue::Reader& it) {
    return authorizer_.may_receive(it.principal.as(it.client_id), route.topic);
  };
  full_queues_.match(route.topic, [&](const FullQueues& full) {
    for (const auto& [queue, no_local] : full.entries) {
      if (std::ranges::any_of(queue->readers, may_receive)) {
        const SessionId exempt = no_local && queue->shard == context_.self ? queue->session : SessionId{};
        route.exempt = !route.meets_full_queue || route.exempt == exempt ? exempt : SessionId{};
        route.meets_full_queue = true;
      }
    }
  });
}

void Router::build(Route& route) {
  route.generation = generation_;
  route.targets.clear();
  route.groups.clear();
  route.subscription_ids.clear();
  route.other_shards = {};
  route.meets_full_queue = route.is_durable = false;
  route.is_sparkplug_birth = context_.config.server.sparkplug_aware && is_sparkplug_birth(route.topic);
  if (full_queues_.node_count() != 0) {
    note_full_queues(route);
  }

  matches_.clear();
  std::size_t filters_with_subscribers = 0;
  tree_.match(route.topic, [&](const Interest& interest) {
    route.other_shards.add(interest.other_shards);
    route.is_durable |= !interest.durable_shards.empty();
    for (Group* const group : interest.groups) {
      route.groups.push_back(group);
      route.is_durable |= group->stored_as != 0;
    }
    filters_with_subscribers += interest.subscribers.empty() ? 0U : 1U;
    for (const Subscriber& subscriber : interest.subscribers) {
      matches_.push_back(&subscriber);
    }
  });
  if (filters_with_subscribers > 1) {
    std::ranges::sort(matches_, {},
                      [](const Subscriber* it) { return std::pair(it->session->id.slot, it->place_in_session); });
  }
  for (auto first = matches_.begin(); first != matches_.end();) {
    const Session* const session = (*first)->session;
    const auto last = std::find_if(first, matches_.end(), [&](const Subscriber* it) { return it->session != session; });
    if (authorizer_.may_receive(session->actor(), route.topic)) {
      add_targets(route, {first, last});
    }
    first = last;
  }
}

void Router::add_targets(Route& route, std::span<const Subscriber* const> of_one_session) {
  const auto merge = [&](Target::Source source) {
    Target target{.first_id = static_cast<std::uint32_t>(route.subscription_ids.size()), .source = source};
    for (const Subscriber* const subscriber : of_one_session) {
      const mqtt::SubscriptionOptions& options = subscriber->options;
      if (source != Target::Source::itself || !options.no_local) {
        target.session = subscriber->session;
        target.qos = std::max(target.qos, options.qos);
        target.retain_as_published |= options.retain_as_published;
        if (options.identifier != 0) {
          route.subscription_ids.push_back(options.identifier);
          ++target.id_count;
        }
      }
    }
    if (target.session != nullptr) {
      route.targets.push_back(target);
      route.is_durable |= needs_stored_copy(*target.session, target.qos);
    }
  };
  if (std::ranges::none_of(of_one_session, [](const Subscriber* it) { return it->options.no_local; })) {
    merge(Target::Source::anyone);
  } else {
    merge(Target::Source::others);
    merge(Target::Source::itself);
  }
}

Subscriber* Router::find(const Session& session, std::string_view filter) {
  FilterNode* const node = session.subscriptions.empty() ? nullptr : tree_.find(filter);
  if (node == nullptr) {
    return nullptr;
  }
  std::vector<Subscriber>& subscribers = node->value->subscribers;
  if (subscribers.size() <= session.subscriptions.size()) {  // Either list can be long, but seldom both.
    const auto found = std::ranges::find(subscribers, &session, &Subscriber::session);
    return found == subscribers.end() ? nullptr : &*found;
  }
  const auto found = std::ranges::find(session.subscriptions, node, &Subscription::node);
  return found == session.subscriptions.end() ? nullptr : &found->subscriber();
}

template <typename Change>
void Router::update(FilterNode& node, Change change) {
  invalidate_routes();
  Interest& interest = *node.value;
  const auto before = std::pair(interest.is_local(), interest.durable_count != 0);
  change(interest);
  if (const auto now = std::pair(interest.is_local(), interest.durable_count != 0);
      now != before && !context_.others.empty()) {
    const msg::InterestChanged news{TopicTree<Interest>::filter_of(node), now.first, now.second};
    context_.others.for_each([&](ShardIndex shard) { channel_.send(shard, news); });
  }
  tree_.prune(node);
}

void Router::add(Session& session, std::string_view filter, const mqtt::SubscriptionOptions& options) {
  FilterNode& node = tree_.find_or_add(filter);
  update(node, [&](Interest& interest) {
    std::vector<Subscriber>& subscribers = interest.subscribers;
    subscribers.push_back({&session, options, static_cast<std::uint32_t>(session.subscriptions.size())});
    session.subscriptions.push_back({&node, static_cast<std::uint32_t>(subscribers.size() - 1)});
    interest.durable_count += durable_weight(subscribers.back());
  });
}

void Router::change(Subscriber& subscriber, const mqtt::SubscriptionOptions& options) {
  update(*subscriber.session->subscriptions[subscriber.place_in_session].node, [&](Interest& interest) {
    interest.durable_count -= durable_weight(subscriber);
    subscriber.options = options;
    interest.durable_count += durable_weight(subscriber);
  });
}

void Router::set_drops_all(Session& session, bool drops_all) {
  for (const Subscription& subscription : session.subscriptions) {
    update(*subscription.node, [&](Interest& interest) {
      session.drops_all = !drops_all;
      interest.durable_count -= durable_weight(subscription.subscriber());
      session.drops_all = drops_all;
      interest.durable_count += durable_weight(subscription.subscriber());
    });
  }
  session.drops_all = drops_all;
}

// Removes it from both lists by moving each one's last entry into the gap.
void Router::remove(Subscriber subscriber) {
  std::vector<Subscription>& subscriptions = subscriber.session->subscriptions;
  const Subscription subscription = subscriptions[subscriber.place_in_session];
  update(*subscription.node, [&](Interest& interest) {
    std::vector<Subscriber>& subscribers = interest.subscribers;
    const Subscriber moved = subscribers.back();
    moved.session->subscriptions[moved.place_in_session].place_in_node = subscription.place_in_node;
    subscribers[subscription.place_in_node] = moved;
    subscribers.pop_back();
    interest.durable_count -= durable_weight(subscriber);
  });
  if (subscriber.place_in_session + 1 != subscriptions.size()) {
    subscriptions.back().subscriber().place_in_session = subscriber.place_in_session;
    subscriptions[subscriber.place_in_session] = subscriptions.back();
  }
  subscriptions.pop_back();
}

FilterNode& Router::add(Group& group, std::string_view filter) {
  FilterNode& node = tree_.find_or_add(filter);
  update(node, [&](Interest& interest) { interest.groups.push_front(&group); });
  return node;
}

void Router::note_durable(Group& group) {
  update(*group.node, [](Interest& interest) { ++interest.durable_count; });
}

void Router::remove(Group& group, FilterNode& node) {
  update(node, [&](Interest& interest) {
    interest.groups.remove(&group);
    interest.durable_count -= group.stored_as != 0 ? 1 : 0;
  });
}

void Router::on_shard_message(ShardIndex from, const msg::InterestChanged& change) {
  invalidate_routes();
  FilterNode& node = tree_.find_or_add(change.filter);
  node.value->other_shards.set(from, change.is_wanted);
  node.value->durable_shards.set(from, change.is_durable);
  tree_.prune(node);
}

void Router::on_shard_message(ShardIndex /*from*/, const msg::FullnessChanged& change) {
  invalidate_routes();
  auto& node = full_queues_.find_or_add(change.filter);
  if (change.is_full) {
    node.value->entries.push_back({change.queue, change.no_local});
  } else {
    std::erase_if(node.value->entries, [&](const FullQueues::Entry& it) { return it.queue == change.queue; });
  }
  full_queues_.prune(node);
}

}  // namespace ternmq::broker
