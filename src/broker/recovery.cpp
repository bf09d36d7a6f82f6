#include "broker/recovery.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "base/text.hpp"
#include "broker/auth/authenticator.hpp"
#include "broker/auth/authorizer.hpp"
#include "broker/auth/stored_rules.hpp"
#include "broker/bridge/bridges.hpp"
#include "broker/delivery/fanout.hpp"
#include "broker/delivery/retained_replay.hpp"
#include "broker/delivery/shared_groups.hpp"
#include "broker/delivery/shared_members.hpp"
#include "broker/delivery/spill_reader.hpp"
#include "broker/ipc/barriers.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/limits/drop_reporter.hpp"
#include "broker/protocol/session_manager.hpp"
#include "broker/protocol/stored_wills.hpp"
#include "broker/routing/retained_store.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/store/record_decoder.hpp"

namespace ternmq::broker {
namespace {

bool is_filter(std::string_view text) { return mqtt::check_topic_filter(text) == nullptr; }

}  // namespace

// Each `take` returns whether the record was valid.
class Recovery::Work : Pinned {
 public:
  Work(ShardContext& context, JournalWriter& journal, SessionTable& session_table, DropReporter& drops,
       Barriers& barriers, Authenticator& authenticator, Authorizer& authorizer, StoredRules& stored_rules,
       RetainedStore& retained, Router& router, Fanout& fanout, SharedGroups& groups, SharedMembers& members,
       RetainedReplay& retained_replay, SpillReader& spill_reader, SessionManager& sessions, StoredWills& stored_wills,
       Bridges& bridges)
      : context_(context),
        journal_(journal),
        session_table_(session_table),
        drops_(drops),
        barriers_(barriers),
        authenticator_(authenticator),
        authorizer_(authorizer),
        stored_rules_(stored_rules),
        retained_(retained),
        router_(router),
        fanout_(fanout),
        groups_(groups),
        members_(members),
        retained_replay_(retained_replay),
        spill_reader_(spill_reader),
        sessions_(sessions),
        stored_wills_(stored_wills),
        bridges_(bridges) {}

  void read_all() {
    SharedState& shared = context_.shared;
    std::uint64_t invalid_count = 0;
    for (std::size_t index = 0; index < shared.stored.chunks.size(); ++index) {
      Bytes rest = shared.stored.chunks[index].bytes();
      while (const auto raw = record::take(rest)) {
        using namespace record;
        const bool is_valid_record =
            take_one_of<Retain, record::Session, Subscribe, record::Will, Received, record::Backlog, record::Group,
                        Piece, Body, Entry, Message, DeliveredTo>(*raw);
        invalid_count += is_valid_record ? 0 : 1;
      }
      invalid_count += rest.empty() ? 0U : 1U;
      if (shared.chunk_readers[index].fetch_add(1) + 1 == shared.shard_count) {
        shared.stored.chunks[index].clear();
      }
    }
    if (invalid_count != 0) {
      context_.log.print(LogLevel::error, "storage: skipped {} invalid records during recovery", invalid_count);
    }
    bodies_.clear();
  }

  void finish_restoring() {
    groups_.end_those_without_members();
    for (const Owner& owner : owners_) {
      if (owner.recipient.session != nullptr) {
        order_in_flight(*owner.recipient.session);
      }
    }
    const config::Config last_run = unrouted_.empty() ? config::Config{} : stored_rules_.of_last_run();
    Authorizer last_access(last_run);
    for (const Unrouted& unrouted : unrouted_) {
      if (unrouted.message) {
        route_again(unrouted, last_access);
      }
    }
    for (const Owner& owner : owners_) {
      if (Session* const session = owner.recipient.session) {
        sessions_.start_restored_timers(*session, owner.left_at);
        RetainedReplay::wait_for_backlog(*session);
      }
    }
  }

  void write_routed() {
    for (const Unrouted& unrouted : unrouted_) {
      journal_.write(record::Routed{unrouted.id, 1, 1});
    }
  }

 private:
  struct Owner {
    record::OwnerId id = 0;
    Recipient recipient;
    StoredTime left_at = 0;
  };
  struct Unrouted {
    record::MessageId id = 0;
    record::OwnerId publisher = 0;
    record::Purpose purpose = record::Purpose::publication;
    MessageRef message;  // Null if it needs no routing.
    std::unordered_set<record::OwnerId> given;
  };

  template <typename... Records>
  bool take_one_of(const record::Raw& raw) {
    const auto takes = [&](const auto& record) { return record && take(*record); };
    return ((raw.kind == Records::kind && takes(raw.as<Records>())) || ...);
  }

  [[nodiscard]] bool is_here(std::string_view name) const { return context_.shared.home_of(name) == context_.self; }

  // Each kind of record mostly comes in the order of the owners, so the last one found is a good place to look.
  [[nodiscard]] Recipient find(record::OwnerId owner) {
    const auto is_place = [&](std::size_t index) {
      return index < owners_.size() && owners_[index].id >= owner && (index == 0 || owners_[index - 1].id < owner);
    };
    if (is_place(last_found_ + 1)) {
      ++last_found_;
    } else if (!is_place(last_found_)) {
      last_found_ =
          static_cast<std::size_t>(std::ranges::lower_bound(owners_, owner, {}, &Owner::id) - owners_.begin());
    }
    return last_found_ < owners_.size() && owners_[last_found_].id == owner ? owners_[last_found_].recipient
                                                                            : Recipient{};
  }

  [[nodiscard]] bool follows_last(record::OwnerId owner) const {
    return owner > (owners_.empty() ? 0 : owners_.back().id);
  }

  [[nodiscard]] std::optional<MessageView> view_of(const record::Content& content) {
    return broker::view_of(content, pieces_, journal_, context_.now.run);
  }

  // The session's listener may have been removed, so this picks the most similar. Access is checked again at its login.
  [[nodiscard]] ListenerIndex listener_of(const record::Session& stored) const {
    const auto& listeners = context_.setup->config().listeners;
    const auto likeness = [&](const config::Listener& it) {
      const bool has_port = it.port == stored.port;
      return std::tuple(!it.is_control && it.protocol != config::Protocol::http, has_port,
                        has_port && address_of(it) == stored.listener,
                        (it.login == config::Login::certificate) == stored.has_certificate);
    };
    return static_cast<ListenerIndex>(std::ranges::max_element(listeners, {}, likeness) - listeners.begin());
  }

  // Gives the session the identity and key that its client will get under the current settings, which may differ, as
  // after a move from a mosquitto.conf to TOML.
  void follow_listener(const record::Session& stored, Principal& principal, std::string& key) const {
    const config::Listener& listener = context_.config.listeners[principal.listener];
    if (listener.port != stored.port || listener.is_control ||
        session_key::namespace_of(stored.key) == session_key::control_namespace) {
      return;
    }
    if (listener.login == config::Login::anonymous && !stored.has_certificate) {
      principal.identity = listener.identity;
    }
    key = session_key::make(
        session_key::namespace_for(context_.config, listener, principal.identity, principal.has_certificate),
        session_key::client_id_of(stored.key));
  }

  bool take(const record::Piece& piece) { return pieces_.add(piece); }

  bool take(const record::Session& stored) {
    if (!session_key::is_valid(stored.key) || stored.role >= config::role_names.size() || !follows_last(stored.owner)) {
      return false;
    }
    Principal principal{std::string(stored.identity), 0, static_cast<config::Role>(stored.role),
                        stored.has_certificate};
    std::string key(stored.key);
    if (session_key::namespace_of(key) != session_key::bridge_namespace) {
      principal.listener = listener_of(stored);
      follow_listener(stored, principal, key);
    }
    if (!is_here(key)) {
      return true;
    }
    principal.listener = bridges_.claim_restored(key).value_or(principal.listener);
    if (Session* const older = session_table_.find(key)) {
      context_.log.print(
          LogLevel::warning,
          "two stored sessions now have the client id {}; the older one, of {}, is kept but cannot be resumed",
          quote(older->client_id()), quote(older->name.identity()));
      sessions_.make_unreachable(*older);
    }
    record::Session current = stored;
    current.key = key;
    Session& session = sessions_.restore(current, principal);
    owners_.push_back({stored.owner, {.session = &session}, stored.left_at});
    if (stored.serial != 0) {
      certificates_[stored.owner] = {stored.serial, stored.issuer};
    }
    return true;
  }

  bool take(const record::Group& stored) {
    if (!mqtt::split_shared(stored.name) || !is_filter(stored.name) || !follows_last(stored.owner)) {
      return false;
    }
    if (is_here(stored.name)) {
      owners_.push_back({stored.owner, {.group = groups_.restore(stored)}});
    }
    return true;
  }

  bool take(const record::Subscribe& stored) {
    Session* const session = find(stored.owner).session;
    if (session == nullptr || bridges_.is_removed_bridge(session->actor().listener)) {
      return true;
    }
    if (!is_filter(stored.filter) || stored.qos > mqtt::Qos::exactly_once || stored.identifier > mqtt::varint_max ||
        SharedMembers::find(*session, stored.filter) != nullptr || router_.find(*session, stored.filter) != nullptr) {
      return false;
    }
    mqtt::SubscriptionOptions options;
    options.qos = stored.qos;
    options.no_local = stored.no_local;
    options.retain_as_published = stored.retain_as_published;
    options.identifier = stored.identifier;
    context_.shared.subscriptions.force(1);
    if (mqtt::split_shared(stored.filter)) {
      members_.join(*session, stored.filter, options);
      return true;
    }
    router_.add(*session, stored.filter, options);
    if (stored.awaits_retained) {
      retained_replay_.add(*session, stored.filter, barriers_.expect(BarrierKind::synced, context_.everyone));
    }
    return true;
  }

  bool take(const record::Will& stored) {
    Session* const session = find(stored.owner).session;
    const auto message = view_of(stored.content);
    if (message) {
      stored_wills_.count(*message);
    }
    if (session == nullptr || !message) {
      return message.has_value();
    }
    const auto [serial, issuer] = certificates_[stored.owner];
    if (!router_.route(message->topic) || !authorizer_.may_publish(session->actor(), message->topic) ||
        authenticator_.forbids_will(session->actor(), serial, issuer)) {
      drops_.record(DropReason::publish_denied, {.session = session}, message->topic);
      journal_.write(record::WillGone{stored.owner});
    } else {
      session->will = std::make_unique<Will>(Will{.message = MessageRef(*message, &context_.pool),
                                                  .delay_s = stored.delay_s,
                                                  .serial = serial,
                                                  .issuer = issuer});
    }
    return true;
  }

  bool take(const record::Received& stored) {
    if (Session* const session = find(stored.owner).session) {
      std::vector<mqtt::PacketId>& ids = session_table_.queues_of(*session).awaiting_pubrel;
      if (!std::ranges::binary_search(ids, stored.packet_id)) {
        ids.insert(std::ranges::lower_bound(ids, stored.packet_id), stored.packet_id);
      }
    }
    return true;
  }

  bool take(const record::Backlog& stored) {
    const Recipient recipient = find(stored.owner);
    if (stored.count != 0 && (recipient.session != nullptr || recipient.group != nullptr)) {
      spill_reader_.restore(recipient, stored);
    }
    return true;
  }

  bool take(const record::Retain& stored) {
    if (!is_here(stored.content.topic) || stored.content.topic.starts_with(MetadataStore::topic_prefix)) {
      return true;
    }
    const auto message = view_of(stored.content);
    if (message) {
      retained_.restore(MessageRef(*message, &context_.pool));
    }
    return message.has_value();
  }

  bool take(const record::Body& stored) {
    const auto message = view_of(stored.content);
    return message && bodies_.try_emplace(stored.id, *message, &context_.pool).second;
  }

  bool take(const record::Entry& stored) {
    Session* const session = find(stored.queued.owner).session;
    if (session == nullptr) {
      return true;
    }
    Queues& queues = session_table_.queues_of(*session);
    auto delivery = delivery_of(stored);
    const auto body = bodies_.find(stored.queued.message);
    const bool is_released = stored.queued.message == 0 && stored.queued.qos == mqtt::Qos::exactly_once;
    if (!delivery || delivery->qos == mqtt::Qos::at_most_once || stored.packet_id == mqtt::PacketId{} ||
        (body == bodies_.end() && !is_released) || queues.in_flight.size() == UINT16_MAX) {
      return false;
    }
    if (!is_released) {
      delivery->message = body->second;
      queues.in_flight_bytes += body->second.size();
    }
    queues.packet_ids_have_wrapped = true;
    queues.in_flight.push_back(std::move(*delivery));
    return true;
  }

  bool take(const record::Message& stored) {
    const auto message = view_of(stored.content);
    const bool needs_routing = message && stored.purpose != record::Purpose::copy;
    unrouted_.push_back({stored.id, stored.publisher, stored.purpose,
                         needs_routing ? MessageRef(*message, &context_.pool) : MessageRef{}});
    return message.has_value();
  }

  bool take(const record::DeliveredTo& stored) {
    if (unrouted_.empty() || unrouted_.back().id != stored.message) {
      return false;
    }
    if (unrouted_.back().purpose == record::Purpose::publication) {
      record::MessageId& latest = latest_given_[{stored.owner, stored.message % config::shards_max}];
      latest = std::max(latest, stored.message);
    }
    return unrouted_.back().given.insert(stored.owner).second;
  }

  // Whether the session needs no copy. A shard's messages reach a session in order, so if it has a later one but not
  // this one, this one was published before it subscribed.
  [[nodiscard]] bool has_passed(const Unrouted& unrouted, record::OwnerId owner) const {
    const auto latest = latest_given_.find({owner, unrouted.id % config::shards_max});
    return unrouted.given.contains(owner) || (latest != latest_given_.end() && latest->second > unrouted.id);
  }

  // Restores the order of sending, which packet ids follow and entry ids may not. Packet ids wrap around, so the oldest
  // is the one after the widest gap.
  static void order_in_flight(Session& session) {
    std::vector<Delivery> sent;
    while (session.queues != nullptr && !session.queues->in_flight.empty()) {
      sent.push_back(session.queues->in_flight.pop_front());
    }
    std::ranges::sort(sent, {}, &Delivery::packet_id);
    const auto gap_before = [&](std::size_t index) {
      const mqtt::PacketId before = sent[(index + sent.size() - 1) % sent.size()].packet_id;
      return static_cast<std::uint16_t>(std::to_underlying(sent[index].packet_id) - std::to_underlying(before));
    };
    std::size_t oldest = 0;
    for (std::size_t index = 1; index < sent.size(); ++index) {
      oldest = gap_before(index) > gap_before(oldest) ? index : oldest;
    }
    for (std::size_t count = 0; count < sent.size(); ++count) {
      const Delivery& last = session.queues->in_flight.push_back(std::move(sent[(oldest + count) % sent.size()]));
      session.last_packet_id = std::to_underlying(last.packet_id);
    }
  }

  void route_again(const Unrouted& unrouted, Authorizer& last_access) {
    Publication publication({context_.self}, find(unrouted.publisher).session);
    publication.message = unrouted.message.view();
    publication.stored = unrouted.message;
    publication.stored_as = unrouted.id;
    const std::string_view topic = publication.message.topic;
    if (publication.message.meta.retain && is_here(topic) && !unrouted.given.contains(0)) {
      retained_.store(unrouted.message, unrouted.id, true);
    }
    if (const auto found = router_.route(topic)) {
      Route route = **found;
      // QoS 0 leaves no record of its delivery, and must not come twice.
      std::erase_if(route.targets, [&](const Target& it) {
        return it.qos == mqtt::Qos::at_most_once || has_passed(unrouted, it.session->stored_as) ||
               !last_access.may_receive(it.session->actor(), topic);
      });
      std::erase_if(route.groups, [&](const Group* it) { return unrouted.given.contains(it->stored_as); });
      fanout_.fan_out(publication, route);
    }
  }

  ShardContext& context_;
  JournalWriter& journal_;
  SessionTable& session_table_;
  DropReporter& drops_;
  Barriers& barriers_;
  Authenticator& authenticator_;
  Authorizer& authorizer_;
  StoredRules& stored_rules_;
  RetainedStore& retained_;
  Router& router_;
  Fanout& fanout_;
  SharedGroups& groups_;
  SharedMembers& members_;
  RetainedReplay& retained_replay_;
  SpillReader& spill_reader_;
  SessionManager& sessions_;
  StoredWills& stored_wills_;
  Bridges& bridges_;
  record::Pieces pieces_;
  std::vector<Owner> owners_;  // By id.
  std::size_t last_found_ = 0;
  std::unordered_map<record::OwnerId, std::pair<Digest, Digest>> certificates_;  // The serial and the issuer.
  std::unordered_map<record::MessageId, MessageRef> bodies_;
  std::vector<Unrouted> unrouted_;
  std::map<std::pair<record::OwnerId, std::uint64_t>, record::MessageId> latest_given_;  // By owner and origin.
};

Recovery::Recovery(ShardContext& context, JournalWriter& journal, SessionTable& session_table, DropReporter& drops,
                   Barriers& barriers, ShardChannel& channel, Authenticator& authenticator, Authorizer& authorizer,
                   StoredRules& stored_rules, RetainedStore& retained, Router& router, Fanout& fanout,
                   SharedGroups& groups, SharedMembers& members, RetainedReplay& retained_replay,
                   SpillReader& spill_reader, SessionManager& sessions, StoredWills& stored_wills, Bridges& bridges)
    : context_(context),
      channel_(channel),
      stored_rules_(stored_rules),
      work_(context.is_recovered
                ? nullptr
                : std::make_unique<Work>(context, journal, session_table, drops, barriers, authenticator, authorizer,
                                         stored_rules, retained, router, fanout, groups, members, retained_replay,
                                         spill_reader, sessions, stored_wills, bridges)) {}

Recovery::~Recovery() = default;

void Recovery::start() {
  if (!std::exchange(has_started_, true)) {
    work_->read_all();
    announce(0);
  }
}

void Recovery::announce(std::uint8_t stage) {
  context_.everyone.for_each([&](ShardIndex shard) { channel_.send(shard, msg::Restored{stage}); });
}

void Recovery::on_shard_message(ShardIndex /*from*/, const msg::Restored& restored) {
  if (restored.stage == 2) {
    work_.reset();
    context_.is_recovered = true;
  } else if (++shards_past_[restored.stage] < context_.shared.shard_count) {
    return;
  } else if (restored.stage == 0) {
    work_->finish_restoring();
    announce(1);
  } else if (context_.self == 0) {
    work_->write_routed();
    stored_rules_.write();
    announce(2);
  }
}

}  // namespace ternmq::broker
