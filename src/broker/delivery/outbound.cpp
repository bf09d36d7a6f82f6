#include "broker/delivery/outbound.hpp"

#include <algorithm>

#include "broker/auth/authorizer.hpp"
#include "broker/delivery/backpressure.hpp"
#include "broker/delivery/fanout.hpp"
#include "broker/delivery/queue_journal.hpp"
#include "broker/delivery/retained_replay.hpp"
#include "broker/delivery/shared_members.hpp"
#include "broker/delivery/spill_reader.hpp"
#include "broker/limits/drop_reporter.hpp"
#include "broker/model/bridge_hooks.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/transport/transport.hpp"

namespace ternmq::broker {
namespace {

using mqtt::PacketType;
using mqtt::Qos;
using mqtt::Reason;

constexpr std::uint64_t in_flight_bytes_max = 16 * mib;
constexpr mqtt::Violation remote_has_no_room{Reason::quota_exceeded, "the other broker has no room for a message"};

bool takes_at_once(const Session& session, const Transport& transport) {
  return session.connection != nullptr && (session.queues == nullptr || !session.queues->has_waiting()) &&
         transport.has_room(*session.connection);
}

// False if it can share encoded packets with every client of its MQTT version.
bool needs_own_packets(const Connection& connection) {
  return connection.is_outbound_bridge || connection.is_mounted ||
         (connection.aliases != nullptr && connection.aliases->sent_max != 0);
}

bool has_window(const Session& session) {
  const Queues& queues = *session.queues;
  return queues.in_flight.size() - queues.to_resend < session.connection->send_window;
}

bool may_start(const Session& session, Qos qos) {
  return qos == Qos::at_most_once || (has_window(session) && session.queues->in_flight_bytes < in_flight_bytes_max);
}

std::size_t find_in_flight(const Queues& queues, mqtt::PacketId id) {
  std::size_t index = 0;
  while (index < queues.in_flight.size() && queues.in_flight[index].packet_id != id) {
    ++index;
  }
  return index;
}

// Ids are issued in order, so the first that can collide is the oldest in flight. A search is needed only after that.
mqtt::PacketId next_packet_id(Session& session) {
  Queues& queues = *session.queues;
  for (;;) {
    session.last_packet_id = static_cast<std::uint16_t>(session.last_packet_id % UINT16_MAX + 1);
    const mqtt::PacketId id{session.last_packet_id};
    queues.packet_ids_have_wrapped =
        !queues.in_flight.empty() && (queues.packet_ids_have_wrapped || queues.in_flight.front().packet_id == id);
    if (!queues.packet_ids_have_wrapped || find_in_flight(queues, id) == queues.in_flight.size()) {
      return id;
    }
  }
}

Delivery take_in_flight(Queues& queues, std::size_t index) {
  if (index >= queues.in_flight.size() - queues.to_resend) {
    --queues.to_resend;
  }
  Delivery delivery = queues.in_flight.take(index);
  queues.in_flight_bytes -= delivery.message ? delivery.message.size() : 0;
  return delivery;
}

Delivery take_waiting(Queues& queues) {
  Scans* const scans = queues.scans.get();
  if (scans != nullptr && !scans->page.empty()) {
    return scans->page.pop_front();
  }
  if (scans != nullptr && scans->queued_before != 0) {
    --scans->queued_before;
  }
  return queues.backlog.pop();
}

mqtt::OutgoingPublish outgoing(const MessageView& message, RunTime now) {
  return {.topic = message.topic,
          .properties = message.properties,
          .payload_size = message.payload.size(),
          .expiry_s = message.meta.expiry_left_s(now)};
}

// A reply from the broker itself may have a topic outside the mount point.
std::string_view unmounted(std::string_view topic, const config::Listener& listener) {
  const std::string& prefix = listener.mount_point;
  return topic.size() > prefix.size() && topic.starts_with(prefix) ? topic.substr(prefix.size()) : topic;
}

// The first topics keep their aliases for the whole connection.
bool encode_with_alias(Buffer& output, Connection& connection, mqtt::OutgoingPublish publish) {
  auto& sent = connection.aliases->sent;
  const auto known = sent.find(publish.topic);
  if (known != sent.end()) {
    publish.alias = known->second;
    publish.topic = {};
    return mqtt::encode_publish_head(output, connection.peer, publish);
  }
  publish.alias = static_cast<std::uint16_t>(sent.size() + 1);
  if (sent.size() == connection.aliases->sent_max || !mqtt::encode_publish_head(output, connection.peer, publish)) {
    return false;
  }
  sent.emplace(publish.topic, publish.alias);
  return true;
}

}  // namespace

void Outbound::deliver(Publication& publication, const Target& target,
                       std::span<const std::uint32_t> subscription_ids) {
  Session& session = *target.session;
  Connection* const connection = session.connection;
  const MessageMeta& meta = publication.message.meta;
  const Qos qos = std::min(meta.qos, target.qos);
  const bool retain = meta.retain && target.retain_as_published;
  const bool is_open = takes_at_once(session, transport_);
  if (is_open && qos == Qos::at_most_once && !retain && subscription_ids.empty() && !publication.message.is_large() &&
      !needs_own_packets(*connection)) [[likely]] {
    send_plain(*connection, publication);
    return;
  }
  Delivery delivery{.qos = qos, .retain = retain};
  delivery.set_subscription_ids(subscription_ids);
  if (connection == nullptr && queue_journal_.add_compact(session, publication, delivery)) {
    return;
  }
  Queues& queues = session_table_.queues_of(session);
  const bool goes_now = is_open && may_start(session, qos);
  const bool is_admitted = goes_now || backpressure_.admits({.session = &session}, publication, qos);
  if (queues.scans != nullptr) {
    retained_replay_.note_live(session, publication.message, is_admitted);
  }
  if (!is_admitted) {
    return;
  }
  if (!session.is_durable || !queue_journal_.add({.session = &session}, publication, delivery, !goes_now)) {
    delivery.message = publication.keep(context_.pool);
    if (goes_now) {
      start(session, std::move(delivery));
      return;
    }
    queues.backlog.push(std::move(delivery));
  }
  backpressure_.note_queued({.session = &session}, meta.expires_at());
  if (queues.scans != nullptr) {
    pump(session);
  }
}

void Outbound::send_direct(Connection& connection, const MessageView& message) {
  Publication publication({context_.self, connection.id}, connection.session);
  publication.message = message;
  publication.message.meta.published_at = context_.now.run;
  deliver(publication, {.session = connection.session}, {});
}

void Outbound::count_sent(std::size_t messages, std::size_t payload_bytes) {
  context_.counters.sent_messages += messages;
  context_.counters.sent_payload_bytes += payload_bytes;
}

bool Outbound::deliver_burst(const mqtt::Burst& burst, const Target& target, std::array<Bytes, 2>& packets) {
  if (target.id_count != 0 || !takes_at_once(*target.session, transport_) ||
      needs_own_packets(*target.session->connection)) {
    return false;
  }
  Connection& connection = *target.session->connection;
  const mqtt::Version version = connection.peer.version;
  Bytes& bytes = packets[form_of(version)];
  if (form_of(version) == form_of(burst.version)) {
    bytes = burst.packets;
  } else if (bytes.empty()) {
    Buffer& encoded = plain_packets_[form_of(version)];
    encoded.drop_back(encoded.size());
    burst.for_each_payload([&](Bytes payload) {
      TERNMQ_ASSERT(
          mqtt::encode_publish_head(encoded, {version}, {.topic = burst.topic, .payload_size = payload.size()}));
      encoded.append(payload);
    });
    bytes = encoded.bytes();
  }
  if (bytes.size() > connection.peer.packet_bytes_max) {  // Then one of the packets may be too.
    return false;
  }
  transport_.output(connection).append(bytes);
  context_.counters.sent_packets += burst.count.packets - 1U;
  count_sent(burst.count.packets, burst.count.payload_bytes);
  return true;
}

void Outbound::send_plain(Connection& connection, Publication& publication) {
  const mqtt::Version version = connection.peer.version;
  Bytes& packet = publication.plain_packet(version);
  if (packet.empty()) {
    Buffer& encoded = plain_packets_[form_of(version)];
    encoded.drop_back(encoded.size());
    TERNMQ_ASSERT(mqtt::encode_publish_head(encoded, {version}, outgoing(publication.message, context_.now.run)));
    encoded.append(publication.message.payload);
    packet = encoded.bytes();
  }
  if (packet.size() <= connection.peer.packet_bytes_max) [[likely]] {
    transport_.output(connection).append(packet);
    count_sent(1, publication.message.payload.size());
  } else {
    drops_.record(DropReason::too_large_for_client, {.session = connection.session}, publication.message.topic);
  }
}

Outbound::Written Outbound::write(Connection& connection, const Delivery& delivery, bool is_repeat) {
  const MessageView message = delivery.message.view();
  mqtt::OutgoingPublish publish = outgoing(message, context_.now.run);
  publish.subscription_ids = delivery.subscription_ids();
  publish.id = delivery.packet_id;
  publish.qos = delivery.qos;
  publish.retain = delivery.retain;
  publish.dup = is_repeat;
  if (connection.is_outbound_bridge && !bridge_hooks_.map_outbound(connection, publish)) [[unlikely]] {
    drops_.record(DropReason::not_bridged, {.session = connection.session}, message.topic);
    return Written::dropped;
  }
  if (connection.is_outbound_bridge && bridge_hooks_.sets_aside(connection, delivery)) [[unlikely]] {
    if (delivery.qos != Qos::at_most_once) {
      return Written::refused;
    }
    drops_.record(DropReason::bridge_refused, {.session = connection.session}, message.topic);
    return Written::dropped;
  }
  if (connection.is_mounted) [[unlikely]] {
    publish.topic = unmounted(publish.topic, context_.listener_of(connection));
  }
  Buffer& output = transport_.output(connection);
  if (!(connection.aliases != nullptr && encode_with_alias(output, connection, publish)) &&
      !mqtt::encode_publish_head(output, connection.peer, publish)) {
    if (connection.is_outbound_bridge && delivery.qos != Qos::at_most_once &&
        bridge_hooks_.has_remote_packet_limit(connection)) {
      return Written::refused;
    }
    drops_.record(DropReason::too_large_for_client, {.session = connection.session}, message.topic);
    return Written::dropped;  // v5 [MQTT-3.1.2-25]
  }
  if (message.is_large()) {
    transport_.stream_payload(connection, delivery.message);
  } else {
    output.append(message.payload);
  }
  count_sent(1, message.payload.size());
  if (connection.is_outbound_bridge) [[unlikely]] {
    bridge_hooks_.on_sent(connection, delivery);
  }
  return Written::sent;
}

void Outbound::keep_refused(Session& session, Delivery delivery) {
  const Recipient recipient{.session = &session};
  drops_.record(DropReason::bridge_refused, recipient, delivery.message.view().topic);
  if (delivery.is_from_scan) {  // A bridge sends the retained messages again on each connection.
    queue_journal_.finish(recipient, delivery);
    return;
  }
  spill_reader_.set_aside(session, std::move(delivery));
  backpressure_.relax(recipient);
}

bool Outbound::can_start(Session& session, Qos qos) {
  if (!takes_at_once(session, transport_)) {
    return false;
  }
  if (qos != Qos::at_most_once) {
    std::ignore = session_table_.queues_of(session);
  }
  return may_start(session, qos);
}

void Outbound::start(Session& session, Delivery delivery) {
  Queues& queues = *session.queues;
  if (session.connection->is_outbound_bridge) [[unlikely]] {
    delivery.qos = std::min(delivery.qos, bridge_hooks_.qos_max(*session.connection));
  }
  if (delivery.qos != Qos::at_most_once) {
    delivery.packet_id = next_packet_id(session);
  }
  const Written written = write(*session.connection, delivery, false);
  if (written == Written::refused) [[unlikely]] {
    keep_refused(session, std::move(delivery));
  } else if (written == Written::sent && delivery.qos != Qos::at_most_once) {
    if (delivery.entry != 0 || session.is_durable) {
      queue_journal_.note_sent(session, delivery);
    }
    queues.in_flight_bytes += delivery.message.size();
    queues.in_flight.push_back(std::move(delivery));
  } else {
    queue_journal_.finish({.session = &session}, delivery);
  }
}

void Outbound::resend_next(Session& session) {
  Queues& queues = *session.queues;
  const std::size_t index = queues.in_flight.size() - queues.to_resend;
  Delivery& delivery = queues.in_flight[index];
  Written written = Written::sent;
  if (delivery.message) {
    written = is_forbidden(session, delivery) ? Written::dropped : write(*session.connection, delivery, true);
  }
  if (written == Written::sent) {
    --queues.to_resend;
  } else if (written == Written::refused) {
    keep_refused(session, take_in_flight(queues, index));
  } else if (delivery.qos == Qos::exactly_once) {
    // Send PUBREL anyway: if the client has the message, it would treat the next one with this id as a duplicate.
    queue_journal_.note_released(session, delivery);
    finish(queues, delivery);
    mqtt::encode_acknowledgement(transport_.output(*session.connection), session.connection->peer.version,
                                 {PacketType::pubrel, Reason::success, delivery.packet_id});
    --queues.to_resend;
  } else {
    remove_in_flight(session, index);
  }
}

// Null if nothing may be sent now. Live messages wait for a retained scan only while the backlog is short.
const Delivery* Outbound::next_waiting(Session& session) {
  Queues& queues = *session.queues;
  if (queues.scans != nullptr && !queues.scans->page.empty()) {
    return &queues.scans->page.front();
  }
  if (queues.scans != nullptr) {
    retained_replay_.advance(session);
  }
  const bool waits_for_scan =
      queues.scans != nullptr && queues.scans->queued_before == 0 && backpressure_.is_light(queues.backlog);
  return queues.backlog.queue.empty() || waits_for_scan ? nullptr : &queues.backlog.queue.front();
}

void Outbound::pump(Session& session) {
  Queues& queues = session_table_.queues_of(session);
  while (session.connection != nullptr && transport_.has_room(*session.connection)) {
    if (queues.to_resend != 0) {
      if (!has_window(session)) {
        break;
      }
      resend_next(session);
      continue;
    }
    const Delivery* const next = next_waiting(session);
    if (next == nullptr || !may_start(session, next->qos)) {
      break;
    }
    Delivery delivery = take_waiting(queues);
    if (delivery.message.meta().has_expired(context_.now.run)) {
      drops_.record(DropReason::expired, {.session = &session}, delivery.message.view().topic);
      queue_journal_.finish({.session = &session}, delivery);
    } else {
      start(session, std::move(delivery));
    }
  }
  if (queues.backlog.spill != nullptr && session.connection != nullptr) {
    spill_reader_.refill({.session = &session});
  }
  if (queues.backlog.backpressure != nullptr || queues.backlog.charge.bytes != 0) {
    backpressure_.relax({.session = &session});
  }
}

void Outbound::resume(Session& session) {
  Queues& queues = session_table_.queues_of(session);
  Connection& connection = *session.connection;
  queues.to_resend = static_cast<std::uint16_t>(queues.in_flight.size());
  // A PUBREL does not wait for the window: v5 [MQTT-3.3.4-10].
  for (std::size_t i = 0; i < queues.in_flight.size(); ++i) {
    if (const Delivery& delivery = queues.in_flight[i]; !delivery.message) {
      mqtt::encode_acknowledgement(transport_.output(connection), connection.peer.version,
                                   {PacketType::pubrel, Reason::success, delivery.packet_id});
    }
  }
  pump(session);
}

// Releases a QoS 2 delivery's message once only PUBREL and PUBCOMP remain.
void Outbound::finish(Queues& queues, Delivery& delivery) {
  if (delivery.message) {
    members_.settle(delivery);
    queues.in_flight_bytes -= delivery.message.size();
    delivery.message = {};
  }
}

void Outbound::remove_in_flight(Session& session, std::size_t index) {
  Delivery delivery = take_in_flight(*session.queues, index);
  queue_journal_.finish({.session = &session}, delivery);
}

const mqtt::Violation* Outbound::on_acknowledgement(Connection& connection, const mqtt::Acknowledgement& ack) {
  Session& session = *connection.session;
  Queues& queues = session_table_.queues_of(session);
  const std::size_t index = find_in_flight(queues, ack.id);
  const bool is_known = index < queues.in_flight.size();
  const bool needs_pubrel = ack.type == PacketType::pubrec && !mqtt::is_failure(ack.reason);
  if (is_known) {
    connection.is_stuck_acknowledging = false;
    Delivery& delivery = queues.in_flight[index];
    if ((ack.type == PacketType::puback) != (delivery.qos == Qos::at_least_once) ||
        (ack.type == PacketType::pubcomp && delivery.message)) {
      return &mqtt::violation::wrong_acknowledgement;
    }
    if (connection.is_outbound_bridge && delivery.message) [[unlikely]] {
      bridge_hooks_.on_acknowledged(connection, delivery);
    }
    if (connection.is_outbound_bridge && delivery.message && mqtt::is_failure(ack.reason)) [[unlikely]] {
      if (ack.reason == Reason::quota_exceeded) {  // It stays in flight, and is resent after reconnecting.
        return &remote_has_no_room;
      }
      keep_refused(session, take_in_flight(queues, index));
    } else if (needs_pubrel) {
      queue_journal_.note_released(session, delivery);
      finish(queues, delivery);
    } else {
      remove_in_flight(session, index);
    }
  }
  if (needs_pubrel) {
    mqtt::encode_acknowledgement(
        transport_.output(connection), connection.peer.version,
        {PacketType::pubrel, is_known ? Reason::success : Reason::packet_identifier_not_found, ack.id});
  }
  if (queues.has_waiting()) {
    pump(session);
  }
  return nullptr;
}

bool Outbound::is_forbidden(Session& session, const Delivery& delivery) {
  const std::string_view topic = delivery.message.view().topic;
  if (authorizer_.may_receive(session.actor(), topic)) {
    return false;
  }
  drops_.record(DropReason::receive_denied, {.session = &session}, topic);
  queue_journal_.note_withdrawn({.session = &session}, delivery);
  return true;
}

void Outbound::withdraw_forbidden(Session& session) {
  Queues& queues = session_table_.queues_of(session);
  const auto withdraws = [&](Delivery& delivery) {
    if (!is_forbidden(session, delivery)) {
      return false;
    }
    queue_journal_.finish({.session = &session}, delivery);
    return true;
  };
  queues.backlog.remove_if(withdraws);
  if (queues.scans != nullptr) {
    queues.scans->page.remove_if(withdraws);
  }
}

}  // namespace ternmq::broker
