// Knows who wants which filter, and caches the answer for each topic name.
#pragma once
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class Authorizer;
class ShardChannel;
class TelemetryWriter;
struct ShardContext;

// One session's matching subscriptions, merged so that it gets one copy.
struct Target {
  // No Local can make a session's own messages match fewer subscriptions than others' do.
  enum class Source : std::uint8_t { anyone, others, itself };

  Session* session = nullptr;
  std::uint32_t first_id = 0;
  std::uint32_t id_count = 0;
  mqtt::Qos qos = mqtt::Qos::at_most_once;
  bool retain_as_published = false;
  Source source = Source::anyone;

  [[nodiscard]] bool takes_from(const Session* publisher) const {
    return source != (session == publisher ? Source::others : Source::itself);
  }
};

// The part of the broker that takes what is published to a topic.
enum class Service : std::uint8_t { none, telemetry, admin, control };

// Where one topic's messages go. Sessions that may not receive it are left out.
struct Route {
  std::string topic;
  std::uint64_t generation = 0;
  std::vector<Target> targets;
  std::vector<Group*> groups;
  std::vector<std::uint32_t> subscription_ids;
  ShardSet other_shards;
  ConnectionId permitted;  // The last connection that passed the publish check for this topic.
  RunTime used_at;         // When that connection last published here.
  // A session that may publish despite `meets_full_queue`: the only full queue is its own, with No Local.
  SessionId exempt;
  bool meets_full_queue = false;
  bool is_durable = false;  // Its QoS 1 and 2 messages go to a stored queue on some shard.
  bool is_logged = false;   // Its messages go to the telemetry log.
  bool is_sparkplug_birth = false;
  Service service = Service::none;

  [[nodiscard]] bool empty() const { return targets.empty() && groups.empty() && other_shards.empty(); }
  [[nodiscard]] std::span<const std::uint32_t> ids_of(const Target& target) const {
    return std::span(subscription_ids).subspan(target.first_id, target.id_count);
  }
};

class Router : Pinned {
 public:
  Router(ShardContext& context, TelemetryWriter& telemetry_writer, ShardChannel& channel, Authorizer& authorizer);

  // Fails for a bad topic name. The route is valid until the next call to the router.
  [[nodiscard]] mqtt::Parsed<Route*> route(std::string_view topic) {
    return last_->generation == generation_ && last_->topic == topic ? last_ : look_up(topic);
  }

  [[nodiscard]] Subscriber* find(const Session& session, std::string_view filter);
  // The session must not have the filter yet.
  void add(Session& session, std::string_view filter, const mqtt::SubscriptionOptions& options);
  void change(Subscriber& subscriber, const mqtt::SubscriptionOptions& options);
  void remove(Subscriber subscriber);
  // While a session drops all messages, none is written to disk just for it.
  void set_drops_all(Session& session, bool drops_all);
  FilterNode& add(Group& group, std::string_view filter);
  void note_durable(Group& group);
  void remove(Group& group, FilterNode& node);

  template <typename Visit>
  void for_each_cached(Visit visit) const {
    for (const std::unique_ptr<Route>& slot : cache_) {
      if (slot != nullptr) {
        visit(*slot);
      }
    }
  }

  void invalidate_routes() { ++generation_; }
  void invalidate_permissions();
  [[nodiscard]] std::size_t node_count() const { return tree_.node_count(); }

  void on_shard_message(ShardIndex from, const msg::InterestChanged& change);
  void on_shard_message(ShardIndex from, const msg::FullnessChanged& change);

 private:
  // A topic can be in any slot of one set, so that a few thousand topics do not keep displacing each other.
  static constexpr std::size_t slots_per_set = 4;

  struct FullQueues {
    struct Entry {
      std::shared_ptr<const FullQueue> queue;
      bool no_local;
    };

    std::vector<Entry> entries;
    [[nodiscard]] bool empty() const { return entries.empty(); }
  };

  mqtt::Parsed<Route*> look_up(std::string_view topic);
  void build(Route& route);
  void note_full_queues(Route& route);
  static void add_targets(Route& route, std::span<const Subscriber* const> of_one_session);
  void account_for(Route& route, std::size_t bytes_before);
  // Changes who wants a filter here, and tells the other shards if that matters to them.
  template <typename Change>
  void update(FilterNode& node, Change change);

  ShardContext& context_;
  TelemetryWriter& telemetry_writer_;
  ShardChannel& channel_;
  Authorizer& authorizer_;
  TopicTree<Interest> tree_;
  TopicTree<FullQueues> full_queues_;
  std::uint64_t generation_ = 1;
  std::vector<std::unique_ptr<Route>> cache_;
  // For each slot, some bits of the hash of the topic that last asked for it. A topic is cached only if it finds its
  // mark still there. Until then it uses `uncached_`, which stays in the CPU's cache.
  std::vector<std::uint16_t> marks_;
  std::size_t misses_ = 0;
  std::size_t cached_bytes_ = 0;
  Route uncached_;
  Route* last_ = &uncached_;
  std::vector<const Subscriber*> matches_;
};

}  // namespace ternmq::broker
