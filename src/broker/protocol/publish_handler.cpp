#include "broker/protocol/publish_handler.hpp"

#include <algorithm>

#include "broker/auth/authorizer.hpp"
#include "broker/delivery/fanout.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/limits/drop_reporter.hpp"
#include "broker/limits/memory_budget.hpp"
#include "broker/model/bridge_hooks.hpp"
#include "broker/model/mount_point.hpp"
#include "broker/model/reserved_topics.hpp"
#include "broker/protocol/ack_queue.hpp"
#include "broker/protocol/client_events.hpp"
#include "broker/protocol/congestion.hpp"
#include "broker/routing/retained_store.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/flow_control.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/store/body_staging.hpp"
#include "broker/transport/transport.hpp"
#include "mqtt/properties.hpp"

namespace ternmq::broker {
namespace {

using mqtt::PacketType;
using mqtt::Qos;
using mqtt::Reason;
using mqtt::Violation;

// Limits a burst, since a hold takes effect only after it. This also keeps large messages out of bursts.
constexpr std::size_t burst_bytes_max = large_message_bytes / 2;
constexpr Violation no_memory_for_alias{Reason::quota_exceeded,
                                        "memory is short, so a topic this long cannot get an alias"};
constexpr Violation refused_for_quota{Reason::quota_exceeded,
                                      "a subscriber's queue is full, or storage cannot take its message"};

}  // namespace

const Violation* PublishHandler::check_offered(const Connection& connection, const mqtt::Publish& publish) const {
  if (publish.qos != Qos::at_most_once &&
      static_cast<unsigned>(publish.qos) > context_.listener_of(connection).qos_max) {
    return &mqtt::violation::qos_too_high;
  }
  return publish.retain && !context_.config.server.retain_available && !connection.is_outbound_bridge
             ? &mqtt::violation::retain_is_off
             : nullptr;
}

const Violation* PublishHandler::resolve_alias(Connection& connection, mqtt::Publish& publish) const {
  if (publish.alias > context_.listener_of(connection).topic_aliases_max) {
    return &mqtt::violation::bad_alias;
  }
  if (publish.topic.size() > kib && !memory_budget_.allows(64 * publish.topic.size())) {
    return &no_memory_for_alias;
  }
  if (connection.aliases == nullptr) {
    connection.aliases = std::make_unique<TopicAliases>();
  }
  std::string& topic = connection.aliases->received[publish.alias];
  if (publish.topic.empty()) {
    publish.topic = topic;
  } else {
    topic = publish.topic;
  }
  return publish.topic.empty() ? &mqtt::violation::unset_alias : nullptr;
}

const Violation* PublishHandler::on_publish(Connection& connection, const mqtt::Frame& frame, Bytes& rest) {
  auto publish = mqtt::parse_publish(frame, connection.peer.version);
  if (!publish) [[unlikely]] {
    return publish.error();
  }
  if (const Violation* const violation = check_offered(connection, *publish)) [[unlikely]] {
    return violation;
  }
  if (const Violation* const violation = publish->alias != 0 ? resolve_alias(connection, *publish) : nullptr) {
    return violation;
  }
  if (connection.is_mounted) [[unlikely]] {
    if (const Violation* const violation =
            mount_topic(context_.listener_of(connection), publish->topic, mounted_topic_)) {
      return violation;
    }
  }
  const RetainedRoom room = publish->retain ? std::exchange(connection.io_buffers->retained_room, RetainedRoom::unasked)
                                            : RetainedRoom::unasked;
  const bool is_very_large = publish->payload.size() > BodyStaging::payload_bytes_min;
  const bool came_before = room != RetainedRoom::unasked || (is_very_large && staging_.has(connection.id));
  if (!came_before) [[likely]] {
    context_.counters.received_packets += 1;
    context_.counters.received_messages += 1;
    context_.counters.received_payload_bytes += publish->payload.size();
  }
  if (connection.is_outbound_bridge || !publish->properties.empty()) {
    if (const auto reason = bridge_hooks_.map_inbound(connection, *publish)) [[unlikely]] {
      drops_.record(*reason, {.session = connection.session}, publish->topic);
      acknowledge_unrouted(connection, *publish);
      return nullptr;
    }
  }
  const auto route = router_.route(publish->topic);
  if (!route) [[unlikely]] {
    return route.error();
  }
  if (const Service service = (*route)->service; service != Service::none && !connection.is_outbound_bridge)
      [[unlikely]] {
    on_request(connection, *publish, service);
    return nullptr;
  }
  if (is_very_large && !came_before && begin_staging(connection, *publish, frame, **route)) [[unlikely]] {
    return &retry_later;
  }
  if (publish->qos != Qos::at_most_once) {
    return on_publish_qos12(connection, *publish, frame, **route, room);
  }
  if (check_message(connection, *publish, **route) == Reason::success &&
      !accept_burst(connection, *publish, frame, rest, **route)) {
    accept(connection, *publish, frame, **route);
  }
  return nullptr;
}

// The full check comes when the packet is handled again. This one only avoids writing what is sure to be refused.
bool PublishHandler::begin_staging(Connection& connection, const mqtt::Publish& publish, const mqtt::Frame& frame,
                                   const Route& route) {
  const bool is_acknowledged = publish.qos != Qos::at_most_once;
  const unsigned copies =
      (is_acknowledged && fanout_.needs_record(route, publish.retain) ? 1U : 0U) + (publish.retain ? 1U : 0U);
  return journal_.is_on() && journal_.accepts_writes() && copies != 0 && !connection.is_being_drained &&
         !(is_acknowledged && route.meets_full_queue) &&
         publish.payload.size() <= std::min<std::uint64_t>(context_.limits.payload_bytes_max,
                                                           context_.shared.store->stats().message_bytes_max) &&
         authorizer_.may_publish(connection.session->actor(), publish.topic) &&
         staging_.begin(connection, frame, publish, copies);
}

void PublishHandler::on_request(Connection& connection, const mqtt::Publish& publish, Service service) {
  Session& session = *connection.session;
  if (publish.qos == Qos::exactly_once &&
      std::ranges::binary_search(session_table_.queues_of(session).awaiting_pubrel, publish.id)) {
    ack_queue_.send(connection, {PacketType::pubrec, Reason::success, publish.id}, once_durable(session));
    return;
  }
  if (service == Service::control) {
    if (authorizer_.may_publish(session.actor(), publish.topic)) {
      client_events_.on_control_request(connection, publish);
    } else {
      drops_.record(DropReason::publish_denied, {.session = &session}, publish.topic);
      acknowledge_request(connection, publish.qos, publish.id, context_.denial());
    }
    return;
  }
  acknowledge_request(connection, publish.qos, publish.id, Reason::success);
  if (service == Service::telemetry) {
    client_events_.on_telemetry_request(connection, to_text(publish.payload));
  } else {
    client_events_.on_admin_request(connection, publish);
  }
}

void PublishHandler::acknowledge_request(Connection& connection, Qos qos, mqtt::PacketId id, Reason reason) {
  if (qos == Qos::at_least_once) {
    ack_queue_.send(connection, {PacketType::puback, reason, id}, {});
  } else if (qos == Qos::exactly_once) {
    const bool awaits_pubrel = reason == Reason::success || connection.peer.version != mqtt::Version::v5;
    ack_queue_.send(connection, {PacketType::pubrec, reason, id},
                    awaits_pubrel ? await_pubrel(*connection.session, id) : AckDependency{});
  }
}

void PublishHandler::acknowledge_unrouted(Connection& connection, const mqtt::Publish& publish) {
  if (publish.qos != Qos::at_most_once) {
    const PacketType type = publish.qos == Qos::exactly_once ? PacketType::pubrec : PacketType::puback;
    ack_queue_.send(connection, {type, Reason::success, publish.id}, {});
  }
}

const Violation* PublishHandler::on_publish_qos12(Connection& connection, const mqtt::Publish& publish,
                                                  const mqtt::Frame& frame, Route& route, RetainedRoom room) {
  Session& session = *connection.session;
  const bool is_v5 = connection.peer.version == mqtt::Version::v5;
  const bool is_qos2 = publish.qos == Qos::exactly_once;
  const Queues* const queues = session.queues.get();
  const auto awaiting = queues != nullptr ? std::span(queues->awaiting_pubrel) : std::span<const mqtt::PacketId>{};
  if (is_qos2 && std::ranges::binary_search(awaiting, publish.id)) {  // v5 [MQTT-4.3.3-10]
    ack_queue_.send(connection, {PacketType::pubrec, Reason::success, publish.id}, once_durable(session));
    return nullptr;
  }
  // Some clients ignore the maximum, and Mosquitto lets them.
  if (is_v5 && awaiting.size() >= context_.limits.receive_max && context_.config.dialect == config::Dialect::ternmq) {
    return &mqtt::violation::too_many_in_flight;
  }
  Reason reason = check_message(connection, publish, route);
  const bool needs_room = reason == Reason::success && publish.retain && !publish.payload.empty();
  if (needs_room && room == RetainedRoom::unasked) {
    room = check_retained_quota(connection, publish);
  }
  if (needs_room && room == RetainedRoom::asked && !connection.is_being_drained) {
    connection.io_buffers->retained_room = room;
    return &retry_later;
  }
  if (needs_room && room != RetainedRoom::found) {
    drops_.record(DropReason::retained_refused, {.session = &session}, publish.topic);
    reason = Reason::quota_exceeded;
  }
  // Before MQTT 5, closing is the only way to refuse a message. It is also the only refusal after which a bridged
  // broker sends the message again.
  if (reason == Reason::quota_exceeded && (!is_v5 || connection.is_outbound_bridge)) {
    return &refused_for_quota;
  }
  const bool awaits_pubrel = is_qos2 && (reason == Reason::success || !is_v5);
  AckDependency waits_for;
  if (reason == Reason::success) {
    reason = is_qos2 || publish.retain || !route.empty() ? reason : Reason::no_matching_subscribers;
    const bool goes_to_disk = is_stored(publish, route);
    waits_for.barrier_id = accept(connection, publish, frame, route);
    waits_for.mark = goes_to_disk ? journal_.await() : 0;
  }
  if (awaits_pubrel) {
    waits_for.mark = std::max(waits_for.mark, await_pubrel(session, publish.id).mark);
  }
  ack_queue_.send(connection, {is_qos2 ? PacketType::pubrec : PacketType::puback, reason, publish.id}, waits_for);
  return nullptr;
}

// Runs before the message is delivered to anyone, since the client may send a refused message again.
RetainedRoom PublishHandler::check_retained_quota(Connection& connection, const mqtt::Publish& publish) {
  const std::size_t unstored_bytes = (publish.alias != 0 ? 3 : 0) + (publish.expiry_s ? 5 : 0);
  const std::size_t bytes = publish.topic.size() + publish.properties.size() - unstored_bytes + publish.payload.size();
  if (retained_.has_room_for_new(bytes)) [[likely]] {
    return RetainedRoom::found;
  }
  const ShardIndex owner = context_.shared.home_of(publish.topic);
  if (owner == context_.self) {
    return retained_.has_room_for(publish.topic, bytes) ? RetainedRoom::found : RetainedRoom::missing;
  }
  FlowControl::hold(connection);
  channel_.send(owner, msg::RoomRequest{connection.id, std::string(publish.topic), bytes});
  return RetainedRoom::asked;
}

void PublishHandler::on_shard_message(ShardIndex /*from*/, const msg::RoomReply& reply) {
  if (Connection* const connection = context_.connections.find(reply.connection)) {
    transport_.mark_dirty(*connection).retained_room = reply.has_room ? RetainedRoom::found : RetainedRoom::missing;
    flow_control_.release(*connection);
  }
}

AckDependency PublishHandler::await_pubrel(Session& session, mqtt::PacketId id) {
  std::vector<mqtt::PacketId>& ids = session_table_.queues_of(session).awaiting_pubrel;
  ids.insert(std::ranges::lower_bound(ids, id), id);
  if (session.is_durable) {
    journal_.write(record::Received{session.stored_as, id});
  }
  return once_durable(session);
}

// With `upgrade_qos`, a message travels at QoS 2, which each subscription lowers to its own. A QoS 0 message cannot be
// refused, so it stays as it is where a higher QoS would be.
Qos PublishHandler::routed_qos(const mqtt::Publish& publish, const Route& route) const {
  const bool is_raised = context_.config.server.upgrade_qos &&
                         (publish.qos != Qos::at_most_once || (journal_.accepts_writes() && !route.meets_full_queue));
  return is_raised ? Qos::exactly_once : publish.qos;
}

bool PublishHandler::is_stored(const mqtt::Publish& publish, const Route& route) const {
  return route.is_logged || (route.is_durable && routed_qos(publish, route) != Qos::at_most_once) ||
         ((publish.retain || route.is_sparkplug_birth) && journal_.is_on());
}

AckDependency PublishHandler::once_durable(const Session& session) {
  return {.mark = session.is_durable ? journal_.await() : 0};
}

Reason PublishHandler::check_message(Connection& connection, const mqtt::Publish& publish, Route& route) {
  const auto refuse = [&](DropReason why, Reason reason) {
    drops_.record(why, {.session = connection.session}, publish.topic);
    return reason;
  };
  if (route.permitted != connection.id) {
    if (!authorizer_.may_publish(connection.session->actor(), publish.topic)) {
      return refuse(DropReason::publish_denied, context_.denial());
    }
    route.permitted = connection.id;
  }
  route.used_at = context_.now.run;
  if (publish.payload.size() > context_.limits.payload_bytes_max) [[unlikely]] {
    return refuse(DropReason::payload_too_large, Reason::implementation_specific_error);
  }
  if (route.meets_full_queue && publish.qos != Qos::at_most_once && route.exempt != connection.session->id)
      [[unlikely]] {
    return refuse(DropReason::refused_when_full, Reason::quota_exceeded);
  }
  // Otherwise the journal would wait for disk space, and block every later write.
  if (publish.payload.size() > mib && is_stored(publish, route) && !staging_.has_whole_copy(connection.id) &&
      publish.payload.size() > context_.shared.store->stats().message_bytes_max) [[unlikely]] {
    return refuse(DropReason::not_stored, Reason::quota_exceeded);
  }
  if (!journal_.accepts_writes() && publish.qos != Qos::at_most_once && is_stored(publish, route)) [[unlikely]] {
    // Deleting a retained message makes room.
    const bool deletes = publish.retain && publish.payload.empty() && journal_.health() == StoreHealth::full;
    return deletes ? Reason::success : refuse(DropReason::not_stored, Reason::quota_exceeded);
  }
  return Reason::success;
}

BarrierId PublishHandler::accept(Connection& connection, const mqtt::Publish& publish, const mqtt::Frame& frame,
                                 Route& route) {
  // Field by field: a temporary would be copied while its stores are still under way, which stalls the CPU.
  Publication publication({context_.self, connection.id}, connection.session);
  MessageView& message = publication.message;
  message.topic = publish.topic;
  message.properties = publish.properties;
  message.payload = publish.payload;
  message.meta.qos = routed_qos(publish, route);
  message.meta.retain = publish.retain;
  Buffer forwarded(&context_.pool);
  if (publish.alias != 0 || publish.expiry_s) {
    mqtt::copy_forwarded_properties(publish.properties, forwarded);
    message.properties = forwarded.bytes();
    message.meta.expiry_s = publish.expiry_s;
  }
  if (frame.flags() == 0 && publish.alias == 0 && !mqtt::has_padded_length(frame) && !connection.is_outbound_bridge &&
      !connection.is_mounted) {
    publication.plain_packet(connection.peer.version) = frame.whole;
  }
  if (publish.qos == Qos::exactly_once && connection.session->is_durable) {
    publication.awaits_pubrel = publish.id;
  }
  publication.must_be_kept = publish.qos != Qos::at_most_once;
  const bool adds_to_disk = is_stored(publish, route);
  const std::uint64_t records_before = journal_.records_written();
  BarrierId waits_for = fanout_.publish(publication, route);
  if (route.is_sparkplug_birth) [[unlikely]] {
    waits_for = std::max(waits_for, retain_birth_certificate(message));
  }
  const bool is_exempt = adds_to_disk && journal_.health() == StoreHealth::behind &&
                         congestion_.exempts(connection, message, journal_.records_written() - records_before);
  congestion_.hold_if_congested(connection, adds_to_disk && !is_exempt);
  return waits_for;
}

// This asks the router for another route, so the birth's own is invalid afterwards.
BarrierId PublishHandler::retain_birth_certificate(const MessageView& birth) {
  const std::string topic = std::string(sparkplug_certificates_root).append(birth.topic);
  const auto route = router_.route(topic);
  if (!route || topic.size() > UINT16_MAX) {
    drops_.record(DropReason::retained_full, {}, birth.topic);
    return 0;
  }
  Publication certificate({context_.self}, nullptr);
  certificate.message = {.topic = topic, .properties = birth.properties, .payload = birth.payload, .meta = birth.meta};
  certificate.message.meta.retain = true;
  return fanout_.publish(certificate, **route);
}

// Returns false, having done nothing, if the packet does not start a burst.
bool PublishHandler::accept_burst(Connection& connection, const mqtt::Publish& first, const mqtt::Frame& frame,
                                  Bytes& rest, const Route& route) {
  if (rest.empty() || frame.flags() != 0 || !first.properties.empty() || mqtt::has_padded_length(frame) ||
      frame.whole.size() >= burst_bytes_max || connection.is_outbound_bridge || connection.is_mounted ||
      route.is_sparkplug_birth || context_.config.server.upgrade_qos) {
    return false;
  }
  const config::Limits& limits = context_.limits;
  mqtt::BurstCount count;
  const std::size_t more = mqtt::measure_burst(
      frame.body().first(frame.body().size() - first.payload.size()), rest,
      {burst_bytes_max - frame.whole.size(), limits.packet_bytes_max, limits.payload_bytes_max}, count);
  if (more == 0) {
    return false;
  }
  rest = rest.subspan(more);
  context_.counters.received_packets += count.packets;
  context_.counters.received_messages += count.packets;
  context_.counters.received_payload_bytes += count.payload_bytes;
  count.add(first.payload.size());
  const mqtt::Burst burst{{frame.whole.data(), frame.whole.size() + more}, first.topic, connection.peer.version, count};
  fanout_.publish(burst, {context_.self, connection.id}, connection.session, route);
  congestion_.hold_if_congested(connection, route.is_logged);
  return true;
}

void PublishHandler::on_pubrel(Connection& connection, mqtt::PacketId id) {
  Session& session = *connection.session;
  std::vector<mqtt::PacketId>& awaiting = session_table_.queues_of(session).awaiting_pubrel;
  const auto place = std::ranges::lower_bound(awaiting, id);
  const bool is_known = place != awaiting.end() && *place == id;
  if (is_known) {
    awaiting.erase(place);
  }
  if (is_known && session.is_durable) {
    journal_.write(record::Completed{session.stored_as, id});
  }
  // PUBCOMP waits for the disk: the client may then reuse the packet id, and after a crash its new message must not
  // look like a duplicate.
  ack_queue_.send(connection,
                  {PacketType::pubcomp, is_known ? Reason::success : Reason::packet_identifier_not_found, id},
                  once_durable(session));
}

}  // namespace ternmq::broker
