#include "storage/import/mosquitto_records.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/text.hpp"
#include "config/dynsec/snapshot.hpp"
#include "config/model/rights.hpp"
#include "mqtt/topic.hpp"
#include "platform/packed_entries.hpp"
#include "platform/session_key.hpp"

namespace ternmq::storage {
namespace {

using config::Listener;
using config::Login;
using Client = MosquittoFile::Client;
using Delivery = MosquittoFile::Delivery;
using Message = MosquittoFile::Message;
using Step = MosquittoFile::Step;

constexpr std::int64_t second_us = 1'000'000;

bool serves_mqtt(const Listener& listener) { return listener.protocol != config::Protocol::http; }

// Scores how likely it is that the client connected through this listener. Mosquitto forgets the port at a restart,
// and newer versions do at a disconnect.
int likelihood(const Listener& listener, const config::Access& access, const Client& client) {
  if (!serves_mqtt(listener)) {
    return 0;
  }
  if (client.port != 0 && client.port == listener.port) {
    return 5;
  }
  const bool takes_any_name = listener.login == Login::claimed || listener.login == Login::anonymous;
  const bool has_account =
      (listener.accounts != nullptr && listener.accounts->contains(client.user_name)) ||
      (listener.has_dynamic_accounts() && access.dynamic_security->find(client.user_name) != nullptr);
  if (client.user_name.empty() ? listener.allow_anonymous || takes_any_name : has_account) {
    return 4;
  }
  if (client.user_name.empty() || listener.login == Login::password) {
    return 1;
  }
  // A certificate always gives a name, and an anonymous client seldom sends one.
  return listener.login == Login::certificate || listener.login == Login::psk ? 3 : 2;
}

class Conversion {
 public:
  Conversion(const MosquittoFile& file, const config::Config& config, StoredTime now, FirstJournal& journal)
      : file_(file), config_(config), now_(now), journal_(journal) {}

  ImportCounts run() {
    for (const Message& message : file_.messages) {
      messages_.emplace(message.id, &message);
    }
    for (const Client& client : file_.clients) {
      add_client(client);
    }
    for (const MosquittoFile::Subscription& subscription : file_.subscriptions) {
      add_subscription(subscription);
    }
    for (const std::uint64_t id : file_.retained) {
      add_retained(id);
    }
    for (const Delivery& delivery : file_.deliveries) {
      add_delivery(delivery);
    }
    write_entries();
    for (const MosquittoFile::Will& will : file_.wills) {
      add_will(will);
    }
    return counts_;
  }

 private:
  struct Owner {
    record::OwnerId id = 0;  // 0 for a session that has ended.
    bool is_bridge = false;
  };

  struct Entry {
    record::OwnerId owner = 0;
    record::EntryId id = 0;
    const Message* message = nullptr;
    const Delivery* delivery = nullptr;
    Step step{};
  };

  [[nodiscard]] std::int64_t now_s() const { return static_cast<std::int64_t>(now_) / second_us; }
  [[nodiscard]] bool is_past(std::int64_t time_s) const { return time_s > 0 && time_s <= now_s(); }

  [[nodiscard]] std::uint32_t seconds_until(std::int64_t time_s) const {
    return static_cast<std::uint32_t>(std::clamp(time_s, now_s(), now_s() + UINT32_MAX) - now_s());
  }

  [[nodiscard]] bool is_too_deep(std::string_view topic) const {
    return mqtt::count_levels(topic) > config_.limits.topic_levels_max;
  }

  void skip(std::string_view what, std::string_view name) {
    constexpr std::size_t named_max = 100;
    if (++counts_.unusable <= named_max) {
      counts_.first_unusable.push_back(std::string(what).append(quote(name)));
    }
  }

  static bool fits_a_packet(std::string_view text) { return text.size() <= UINT16_MAX && is_clean_utf8(text); }

  void add_client(const Client& client) {
    const auto [found, is_first] = owners_.try_emplace(client.id);
    if (!is_first || client.id.empty() || !fits_a_packet(client.id) || !fits_a_packet(client.user_name)) {
      skip("the session ", client.id);
      return;
    }
    const auto bridge = std::ranges::find_if(config_.bridges, [&](const config::Bridge& it) {
      return client.id == (it.local_client_id.empty() ? "local." + it.client_id : it.local_client_id);
    });
    if (bridge == config_.bridges.end()) {
      found->second.id = write_session(client);
    } else if (bridge->queue_while_down) {
      found->second = {++last_id_, true};
      const std::string key = session_key::make(session_key::bridge_namespace, bridge->name);
      journal_.write(record::Session{.owner = last_id_, .key = key, .expiry_s = mqtt::session_never_expires});
    }
    counts_.sessions += found->second.id != 0 ? 1U : 0U;
  }

  record::OwnerId write_session(const Client& client) {
    const std::uint32_t expiry_s = std::min(client.expiry_s, config_.limits.session_expiry_max_s);
    const bool has_end = expiry_s != mqtt::session_never_expires && client.expires_at_s > 0;
    if (expiry_s == 0 || (has_end && is_past(client.expires_at_s))) {
      counts_.expired += expiry_s != 0 ? 1U : 0U;  // Mosquitto also saves sessions that end with their connection.
      return 0;
    }
    const Listener& listener = *std::ranges::max_element(
        config_.listeners, {}, [&](const Listener& it) { return likelihood(it, config_.access, client); });
    const bool is_sure = client.port == listener.port || std::ranges::count_if(config_.listeners, serves_mqtt) == 1;
    counts_.guessed += is_sure ? 0U : 1U;

    record::Session session{.owner = ++last_id_,
                            .identity = listener.login == Login::anonymous ? listener.identity : client.user_name,
                            .has_certificate = listener.login == Login::certificate,
                            .port = static_cast<std::uint16_t>(listener.port),
                            .expiry_s = expiry_s};
    if (session.has_certificate) {
      session.role = static_cast<std::uint8_t>(role_of(config_.access, session.identity));
    }
    if (has_end) {
      const std::int64_t left_s = now_s() + std::min(seconds_until(client.expires_at_s), expiry_s) - expiry_s;
      session.left_at = static_cast<StoredTime>(std::max<std::int64_t>(left_s, 1) * second_us);
    }
    const std::string key = session_key::make(
        session_key::namespace_for(config_, listener, session.identity, session.has_certificate), client.id);
    session.key = key;
    journal_.write(session);
    return session.owner;
  }

  Owner owner_of(std::string_view client_id) {
    const auto found = owners_.find(client_id);
    if (found == owners_.end()) {
      skip("a record of the missing session ", client_id);
    }
    return found == owners_.end() ? Owner{} : found->second;
  }

  // A bridge takes its subscriptions from the configuration.
  void add_subscription(const MosquittoFile::Subscription& it) {
    const Owner owner = owner_of(it.client_id);
    if (owner.id == 0 || owner.is_bridge) {
      return;
    }
    if (mqtt::check_topic_filter(it.filter) != nullptr || is_too_deep(it.filter)) {
      skip("a subscription to ", it.filter);
      return;
    }
    journal_.write(record::Subscribe{owner.id, it.filter, it.qos, it.no_local, it.retain_as_published, it.identifier});
    ++counts_.subscriptions;
  }

  // Null, and counted as skipped, if MQTT or the limits forbid it.
  const Message* if_usable(const Message& it) {
    constexpr std::size_t packet_head_bytes = 8;  // The topic's length, the packet id and the properties' length.
    if (it.has_odd_property || it.topic.size() > UINT16_MAX || mqtt::check_topic_name(it.topic) != nullptr ||
        is_too_deep(it.topic) ||
        packet_head_bytes + it.topic.size() + it.properties.size() + it.payload.size() > mqtt::varint_max) {
      skip("a message on ", it.topic);
      return nullptr;
    }
    return &it;
  }

  const Message* usable_message(std::uint64_t id) {
    const auto found = messages_.find(id);
    if (found == messages_.end()) {
      skip("the missing message ", std::to_string(id));
      return nullptr;
    }
    return if_usable(*found->second);
  }

  // The caller must write the record that has this content next.
  record::Content write_pieces(const Message& message) {
    record::Content content{.topic = message.topic,
                            .published_at = now_,
                            .expires = message.expires_at_s > 0,
                            .expiry_s = seconds_until(message.expires_at_s),
                            .qos = message.qos,
                            .retain = message.retain};
    if (message.retain && !message.client_id.empty()) {
      const record::Author author{
          .port = message.port, .identity = message.user_name, .client_id = {to_bytes(message.client_id)}};
      content.author = {author.encode(author_)};
    }
    record::write_body(content, message.properties, message.payload, body_, journal_);
    return content;
  }

  void add_retained(std::uint64_t id) {
    const Message* const message = usable_message(id);
    if (message == nullptr || mqtt::covers("$SYS/#", message->topic) || message->payload.empty()) {
      return;
    }
    if (is_past(message->expires_at_s)) {
      ++counts_.expired;
      return;
    }
    record::Content content = write_pieces(*message);
    content.retain = true;
    journal_.write(record::Retain{.content = content});
    ++counts_.retained;
  }

  // Mosquitto forwards a QoS 2 message at PUBREL, and ternmq at PUBLISH. So it is stored unrouted, and the first start
  // routes it.
  void add_received(record::OwnerId owner, const Delivery& delivery, const Message* message) {
    if (delivery.packet_id != mqtt::PacketId{}) {
      journal_.write(record::Received{owner, delivery.packet_id});
    }
    if (message != nullptr && !is_past(message->expires_at_s)) {
      journal_.write(record::Message{.id = ++last_id_, .publisher = owner, .content = write_pieces(*message)});
      ++counts_.queued;
    }
  }

  // As at Mosquitto's own start, a will waits only if it has a delay and a session. The first start routes any other.
  void add_will(const MosquittoFile::Will& will) {
    if (if_usable(will.message) == nullptr) {
      return;
    }
    const auto owner = owners_.find(will.message.client_id);
    if (will.delay_s != 0 && owner != owners_.end() && owner->second.id != 0) {
      journal_.write(record::Will{owner->second.id, will.delay_s, write_pieces(will.message)});
    } else {
      journal_.write(record::Message{.id = ++last_id_, .content = write_pieces(will.message)});
    }
  }

  void add_delivery(const Delivery& delivery) {
    const record::OwnerId owner = owner_of(delivery.client_id).id;
    if (owner == 0) {
      return;
    }
    const Message* const message = usable_message(delivery.message);
    if (delivery.step == Step::received) {
      add_received(owner, delivery, message);
      return;
    }
    const bool is_in_flight = delivery.step != Step::queued && delivery.qos != mqtt::Qos::at_most_once &&
                              delivery.packet_id != mqtt::PacketId{} &&
                              packet_ids_.emplace(owner, delivery.packet_id).second;
    if (message == nullptr || (!is_in_flight && delivery.step == Step::released)) {
      return;
    }
    if (!is_in_flight && is_past(message->expires_at_s)) {
      ++counts_.expired;
      return;
    }
    entries_.push_back({owner, ++last_id_, message, &delivery, is_in_flight ? delivery.step : Step::queued});
    ++counts_.queued;
  }

  // Entry ids preserve each queue's order, so entries can be grouped by message. The worker then holds only one
  // unrouted message at a time.
  void write_entries() {
    std::ranges::sort(entries_, {}, [](const Entry& it) { return std::pair(it.message->id, it.id); });
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      const Message* const message = entry->message;
      const record::MessageId id = ++last_id_;
      journal_.write(record::Message{.id = id, .purpose = record::Purpose::copy, .content = write_pieces(*message)});
      for (; entry != entries_.end() && entry->message == message; ++entry) {
        write_entry(*entry, id);
      }
      write_appended();
      journal_.write(record::Routed{id, 1, 1});
    }
  }

  void write_appended() {
    if (!appended_.bytes().empty()) {
      journal_.write(record::Append{appended_.bytes()});
      appended_.start_over();
    }
  }

  void write_entry(const Entry& entry, record::MessageId id) {
    const Message& message = *entry.message;
    const Delivery& delivery = *entry.delivery;
    std::array<std::uint8_t, sizeof(delivery.subscription_id)> subscription_id{};
    fields::write(subscription_id.data(), delivery.subscription_id);
    const record::Enqueue queued{
        .owner = entry.owner,
        .entry = entry.id,
        .message = id,
        .size = static_cast<std::uint32_t>(message.topic.size() + message.properties.size() + message.payload.size()),
        .payload_size = static_cast<std::uint32_t>(message.payload.size()),
        .expires_at = message.expires_at_s > 0 ? now_ + StoredTime{seconds_until(message.expires_at_s)} * second_us : 0,
        .qos = delivery.qos,
        .retain = delivery.retain,
        .subscription_ids = delivery.subscription_id != 0 ? Bytes(subscription_id) : Bytes()};
    if (record::EntryId& last = last_appended_[entry.owner]; entry.step == Step::queued && entry.id > last) {
      last = entry.id;
      appended_.add(queued);
      if (appended_.bytes().size() >= record::append_bytes_max) {
        write_appended();
      }
      return;
    }
    journal_.write(queued);
    if (entry.step != Step::queued) {
      journal_.write(record::Sent{entry.owner, entry.id, delivery.packet_id});
    }
    if (entry.step == Step::released) {
      journal_.write(record::Released{entry.owner, entry.id});
    }
  }

  const MosquittoFile& file_;
  const config::Config& config_;
  StoredTime now_;
  FirstJournal& journal_;
  ImportCounts counts_;
  std::uint64_t last_id_ = 0;
  std::unordered_map<std::uint64_t, const Message*> messages_;
  std::unordered_map<std::string_view, Owner> owners_;
  std::set<std::pair<record::OwnerId, mqtt::PacketId>> packet_ids_;
  std::vector<Entry> entries_;
  std::unordered_map<record::OwnerId, record::EntryId> last_appended_;
  record::EntryPacker appended_;
  Buffer body_;
  Buffer author_;
};

}  // namespace

ImportCounts write_records(const MosquittoFile& file, const config::Config& config, StoredTime now,
                           FirstJournal& journal) {
  return Conversion(file, config, now, journal).run();
}

}  // namespace ternmq::storage
