#include "broker/protocol/inbound.hpp"

#include <algorithm>

#include "broker/auth/authorizer.hpp"
#include "broker/delivery/fanout.hpp"
#include "broker/delivery/holds.hpp"
#include "broker/delivery/outbound.hpp"
#include "broker/ipc/barriers.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/limits/drop_reporter.hpp"
#include "broker/limits/memory_budget.hpp"
#include "broker/model/bridge_hooks.hpp"
#include "broker/protocol/client_events.hpp"
#include "broker/protocol/connect_handler.hpp"
#include "broker/protocol/disconnector.hpp"
#include "broker/protocol/rate_limiter.hpp"
#include "broker/protocol/subscribe_handler.hpp"
#include "broker/routing/retained_store.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/flow_control.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/store/body_staging.hpp"
#include "broker/transport/outgoing_handler.hpp"
#include "broker/transport/proxy_header.hpp"
#include "broker/transport/transport.hpp"
#include "mqtt/properties.hpp"
#include "platform/tls_record.hpp"

namespace ternmq::broker {
namespace {

using mqtt::PacketType;
using mqtt::Qos;
using mqtt::Reason;
using mqtt::Violation;

// Room for a client id, a will and credentials, each of the greatest length.
constexpr std::size_t connect_bytes_max = 384 * kib;
// Messages stop at a far lower mark, and the head of a large one is not counted. Only unread replies get here.
constexpr std::size_t unread_bytes_max = 4 * mib;
// With this many acknowledgements waiting for other shards, further input waits too.
constexpr std::size_t pending_max = 4096;
// A hold takes effect only after a burst, and no message in one is large.
constexpr std::size_t burst_bytes_max = large_message_bytes / 2;
constexpr std::size_t light_bytes_max = 4 * kib;
constexpr std::size_t spared_bytes_max = 64 * kib;  // Each time that storage falls behind.
constexpr Violation never_reads{Reason::quota_exceeded, "it keeps sending, but does not read the replies"};
constexpr Violation no_memory_for_alias{Reason::quota_exceeded, "memory is short for an alias of a topic this long"};
constexpr Violation refused_for_quota{Reason::quota_exceeded,
                                      "a subscriber's queue is full, or storage cannot take its message"};
// No fault: the packet stays in the input, and is handled again when its connection is released.
constexpr Violation retry_later{};

bool overtakes_hold(PacketType type) {
  return type == PacketType::puback || type == PacketType::pubrec || type == PacketType::pubcomp ||
         type == PacketType::pingreq;
}

bool leaves_too_early(const Connection& connection, const mqtt::Frame& frame) {
  return frame.type() == PacketType::disconnect && !connection.traffic->pending.empty() && !connection.is_being_drained;
}

bool takes_packets(const Connection& connection) {
  const IoBuffers& traffic = *connection.traffic;
  return connection.phase == Phase::connected &&
         ((traffic.suback.empty() && traffic.pending.size() < pending_max) || connection.is_being_drained);
}

}  // namespace

void Inbound::receive(Connection& connection, Bytes fresh) {
  IoBuffers& traffic = transport_.touch(connection);
  if (!traffic.stash.empty()) {
    traffic.stash.drop_front(consume(connection, traffic.stash.bytes(), true));
  }
  if (traffic.input.empty()) {
    traffic.input.append(fresh.subspan(consume(connection, fresh, false)));
  } else {
    make_room_for_packet(traffic.input, fresh.size());
    traffic.input.append(fresh);
    traffic.input.drop_front(consume(connection, traffic.input.bytes(), false));
  }
  if (connection.input_ended && !is_blocked(connection)) {
    disconnector_.lose(connection);
  } else if (const std::size_t unread = traffic.output.size() - traffic.stream_at;
             unread > unread_bytes_max ||
             (unread > 2 * Transport::output_bytes_max && !memory_budget_.allows(2 * unread))) {
    disconnector_.reject(connection, never_reads);
  }
  transport_.regulate(connection);
}

// Doubling would copy most of a very large packet in one turn. Its sender must first bring a good part of it.
void Inbound::make_room_for_packet(Buffer& input, std::size_t fresh_bytes) const {
  if (input.size() >= mib && input.size() + fresh_bytes > input.capacity()) [[unlikely]] {
    const mqtt::Varint length = mqtt::get_varint(input.bytes().data(), input.size(), 1);
    const std::size_t size = length.end + length.value + mib;  // With what may follow before reading pauses.
    if (size > input.size() + fresh_bytes && size / 16 <= input.size() && memory_budget_.allows(4 * size)) {
      input.reserve(size - input.size());
    }
  }
}

void Inbound::drain(Connection& connection) {
  connection.is_being_drained = true;
  receive(connection, {});
}

std::size_t Inbound::consume_connect(Connection& connection, Bytes bytes) {
  if (bytes.empty()) {
    return 0;
  }
  if (connection.is_link) {
    return transport_.handler_of(connection).on_input(connection, bytes);
  }
  if (bytes.front() == tls_record::handshake && connection.tls == nullptr) {
    disconnector_.drop(connection, "the client speaks TLS to a plain port");
  } else if (to_text(bytes).starts_with("GET ")) {
    disconnector_.drop(connection, "the client speaks HTTP or WebSocket to a listener for bare MQTT");
  } else if (starts_proxy_header(bytes)) {
    disconnector_.drop(connection, "it sent a PROXY header, but is not in the listener's proxy_from");
  } else if (static_cast<PacketType>(bytes.front() >> 4) != PacketType::connect) {
    disconnector_.drop(connection, mqtt::violation::not_connect.text);
  } else if (const auto frame =
                 mqtt::next_frame(bytes, std::min<std::size_t>(connect_bytes_max, context_.limits.packet_bytes_max));
             !frame) {
    disconnector_.drop(connection, frame.error()->text);
  } else if (!frame->empty()) {
    context_.counters.received_packets += 1;
    connect_handler_.on_connect(connection, *frame);
    return frame->whole.size();
  }
  return 0;
}

std::size_t Inbound::consume(Connection& connection, Bytes bytes, bool is_stash) {
  Bytes rest = bytes.subspan(connection.phase == Phase::awaiting_connect ? consume_connect(connection, bytes) : 0);
  Buffer& stash = connection.traffic->stash;
  const std::size_t packet_bytes_max = std::min(context_.limits.packet_bytes_max, mqtt::varint_max);
  const bool is_paced = context_.limits.paces();
  while (takes_packets(connection)) {
    const auto frame = mqtt::next_frame(rest, packet_bytes_max);
    const bool must_wait = (connection.holds != 0 && !connection.is_being_drained) || (!is_stash && !stash.empty());
    if (!frame) [[unlikely]] {
      if (!must_wait) {
        disconnector_.reject(connection, *frame.error());
      }
      break;
    }
    // A very large packet is not copied aside. Reading pauses behind it anyway.
    const bool stays =
        must_wait && (is_stash || (stash.empty() && frame->whole.size() > BodyStaging::payload_bytes_min));
    if (frame->empty() || stays || leaves_too_early(connection, *frame)) {
      break;
    }
    const Bytes with_frame = std::exchange(rest, rest.subspan(frame->whole.size()));
    if (must_wait && !overtakes_hold(frame->type())) [[unlikely]] {
      stash.append(frame->whole);
      holds_.note_waiting(connection, *frame);
    } else if (const Violation* const violation =
                   is_paced ? handle_paced(connection, *frame, rest) : handle(connection, *frame, rest)) [[unlikely]] {
      if (violation == &retry_later) {
        return bytes.size() - with_frame.size();
      }
      disconnector_.reject(connection, *violation);
    }
  }
  if (rest.size() != bytes.size()) {
    connection.is_stuck_receiving = false;
  }
  return bytes.size() - rest.size();
}

// Each packet stands alone, since a burst would pass the limit whole.
const Violation* Inbound::handle_paced(Connection& connection, const mqtt::Frame& frame, Bytes& rest) {
  if (connection.is_link || connection.session->actor().role != config::Role::device) {
    return handle(connection, frame, rest);
  }
  Bytes nothing;
  const Violation* const violation = handle(connection, frame, nothing);
  return violation != nullptr ? violation : rate_limiter_.charge(connection, frame);
}

const Violation* Inbound::handle(Connection& connection, const mqtt::Frame& frame, Bytes& rest) {
  const mqtt::Version version = connection.peer.version;
  if (version == mqtt::Version::v5 && mqtt::has_padded_length(frame)) [[unlikely]] {
    return &mqtt::violation::bad_varint;
  }
  if (frame.type() == PacketType::publish) {
    const Violation* const violation = on_publish(connection, frame, rest);
    if (frame.whole.size() > BodyStaging::payload_bytes_min && violation != &retry_later) [[unlikely]] {
      staging_.finish(connection.id);
    }
    return violation;
  }
  context_.counters.received_packets += 1;
  if (connection.is_link && (frame.type() < PacketType::publish || frame.type() > PacketType::pubcomp)) [[unlikely]] {
    return bridge_hooks_.on_packet(connection, frame);
  }
  switch (frame.type()) {
    case PacketType::puback:
    case PacketType::pubrec:
    case PacketType::pubrel:
    case PacketType::pubcomp: {
      const auto ack = mqtt::parse_acknowledgement(frame, version);
      if (ack && ack->type == PacketType::pubrel) {
        on_pubrel(connection, ack->id);
        return nullptr;
      }
      return ack ? outbound_.on_acknowledgement(connection, *ack) : ack.error();
    }
    case PacketType::subscribe:
    case PacketType::unsubscribe: {
      const auto request = mqtt::parse_subscribe(frame, version);
      return request ? subscribe_handler_.on_request(connection, frame.type(), *request) : request.error();
    }
    case PacketType::pingreq: {
      const Violation* const violation = mqtt::check_empty_packet(frame);
      if (violation == nullptr) {
        mqtt::encode_pingresp(transport_.output(connection));
      }
      return violation;
    }
    case PacketType::disconnect: {
      const auto disconnect = mqtt::parse_disconnect(frame, version);
      if (!disconnect) {
        return disconnect.error();
      }
      disconnector_.on_disconnect(connection, *disconnect);
      return nullptr;
    }
    case PacketType::reserved:
      return &mqtt::violation::reserved_packet;
    default:
      return frame.flags() != 0 ? &mqtt::violation::bad_flags : &mqtt::violation::unexpected_packet;
  }
}

const Violation* Inbound::check_offered(const Connection& connection, const mqtt::Publish& publish) const {
  if (publish.qos != Qos::at_most_once &&
      static_cast<unsigned>(publish.qos) > context_.listener_of(connection).qos_max) {
    return &mqtt::violation::qos_too_high;
  }
  return publish.retain && !context_.config.server.retain_available && !connection.is_link
             ? &mqtt::violation::retain_is_off
             : nullptr;
}

const Violation* Inbound::resolve_alias(Connection& connection, mqtt::Publish& publish) const {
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

const Violation* Inbound::on_publish(Connection& connection, const mqtt::Frame& frame, Bytes& rest) {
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
  const RetainedRoom room =
      publish->retain ? std::exchange(connection.traffic->retained_room, RetainedRoom::unasked) : RetainedRoom::unasked;
  const bool is_very_large = publish->payload.size() > BodyStaging::payload_bytes_min;
  const bool came_before = room != RetainedRoom::unasked || (is_very_large && staging_.has(connection.id));
  if (!came_before) [[likely]] {
    context_.counters.received_packets += 1;
    context_.counters.received_messages += 1;
    context_.counters.received_payload_bytes += publish->payload.size();
  }
  if (connection.is_link || !publish->properties.empty()) {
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
  if (const Service service = (*route)->service; service != Service::none && !connection.is_link) [[unlikely]] {
    on_request(connection, *publish, service);
    return nullptr;
  }
  if (is_very_large && !came_before && stages(connection, *publish, frame, **route)) [[unlikely]] {
    return &retry_later;
  }
  if (publish->qos != Qos::at_most_once) {
    return on_publish_qos12(connection, *publish, frame, **route, room);
  }
  if (judge(connection, *publish, **route) == Reason::success &&
      !accept_burst(connection, *publish, frame, rest, **route)) {
    accept(connection, *publish, frame, **route);
  }
  return nullptr;
}

// It is judged when it comes again. This only keeps from the disk what is sure to be refused.
bool Inbound::stages(Connection& connection, const mqtt::Publish& publish, const mqtt::Frame& frame,
                     const Route& route) {
  const bool is_promised = publish.qos != Qos::at_most_once;
  const unsigned copies =
      (is_promised && fanout_.needs_record(route, publish.retain) ? 1U : 0U) + (publish.retain ? 1U : 0U);
  return journal_.is_on() && journal_.takes_more() && copies != 0 && !connection.is_being_drained &&
         !(is_promised && route.meets_full_queue) &&
         publish.payload.size() <= std::min<std::uint64_t>(context_.limits.payload_bytes_max,
                                                           context_.shared.store->figures().message_bytes_max) &&
         authorizer_.may_publish(connection.session->actor(), publish.topic) &&
         staging_.begin(connection, frame, publish, copies);
}

void Inbound::on_request(Connection& connection, const mqtt::Publish& publish, Service service) {
  Session& session = *connection.session;
  if (publish.qos != Qos::exactly_once) {
    acknowledge_unrouted(connection, publish);
  } else if (std::ranges::binary_search(session_table_.touch(session).awaiting_pubrel, publish.id)) {
    acknowledge(connection, {PacketType::pubrec, Reason::success, publish.id}, once_durable(session));
    return;
  } else {
    acknowledge(connection, {PacketType::pubrec, Reason::success, publish.id}, await_pubrel(session, publish.id));
  }
  if (service == Service::history) {
    client_events_.on_telemetry_request(connection, to_text(publish.payload));
  } else {
    client_events_.on_admin_request(connection, publish);
  }
}

void Inbound::acknowledge_unrouted(Connection& connection, const mqtt::Publish& publish) {
  if (publish.qos != Qos::at_most_once) {
    const PacketType type = publish.qos == Qos::exactly_once ? PacketType::pubrec : PacketType::puback;
    acknowledge(connection, {type, Reason::success, publish.id}, {});
  }
}

// A message at QoS 1 or 2.
const Violation* Inbound::on_publish_qos12(Connection& connection, const mqtt::Publish& publish,
                                           const mqtt::Frame& frame, Route& route, RetainedRoom room) {
  Session& session = *connection.session;
  const bool is_v5 = connection.peer.version == mqtt::Version::v5;
  const bool is_qos2 = publish.qos == Qos::exactly_once;
  const Queues* const queues = session.queues.get();
  const auto awaiting = queues != nullptr ? std::span(queues->awaiting_pubrel) : std::span<const mqtt::PacketId>{};
  if (is_qos2 && std::ranges::binary_search(awaiting, publish.id)) {  // v5 [MQTT-4.3.3-10]
    acknowledge(connection, {PacketType::pubrec, Reason::success, publish.id}, once_durable(session));
    return nullptr;
  }
  // Some clients ignore the maximum, and Mosquitto lets them.
  if (is_v5 && awaiting.size() >= context_.limits.receive_max && context_.config.dialect == config::Dialect::ternmq) {
    return &mqtt::violation::too_many_in_flight;
  }
  Reason reason = judge(connection, publish, route);
  const bool needs_room = reason == Reason::success && publish.retain && !publish.payload.empty();
  if (needs_room && room == RetainedRoom::unasked) {
    room = seek_room(connection, publish);
  }
  if (needs_room && room == RetainedRoom::asked && !connection.is_being_drained) {
    connection.traffic->retained_room = room;
    return &retry_later;
  }
  if (needs_room && room != RetainedRoom::found) {
    drops_.record(DropReason::retained_refused, {.session = &session}, publish.topic);
    reason = Reason::quota_exceeded;
  }
  // Closing is the only refusal that older versions have, and the only one after which a broker tries again.
  if (reason == Reason::quota_exceeded && (!is_v5 || connection.is_link)) {
    return &refused_for_quota;
  }
  const bool awaits_pubrel = is_qos2 && (reason == Reason::success || !is_v5);
  AckDependency waits_for;
  if (reason == Reason::success) {
    reason = is_qos2 || publish.retain || !route.empty() ? reason : Reason::no_matching_subscribers;
    const bool goes_to_disk = is_stored(publish, route);
    waits_for.ticket = accept(connection, publish, frame, route);
    waits_for.mark = goes_to_disk ? journal_.await() : 0;
  }
  if (awaits_pubrel) {
    waits_for.mark = std::max(waits_for.mark, await_pubrel(session, publish.id).mark);
  }
  acknowledge(connection, {is_qos2 ? PacketType::pubrec : PacketType::puback, reason, publish.id}, waits_for);
  return nullptr;
}

// Before anyone gets the message, since one that is refused may be sent again.
RetainedRoom Inbound::seek_room(Connection& connection, const mqtt::Publish& publish) {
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

void Inbound::on_shard_message(ShardIndex /*from*/, const msg::RoomReply& reply) {
  if (Connection* const connection = context_.connections.find(reply.connection)) {
    transport_.touch(*connection).retained_room = reply.has_room ? RetainedRoom::found : RetainedRoom::missing;
    flow_control_.release(*connection);
  }
}

AckDependency Inbound::await_pubrel(Session& session, mqtt::PacketId id) {
  std::vector<mqtt::PacketId>& ids = session_table_.touch(session).awaiting_pubrel;
  ids.insert(std::ranges::lower_bound(ids, id), id);
  if (session.is_durable) {
    journal_.write(record::Received{session.stored_as, id});
  }
  return once_durable(session);
}

bool Inbound::is_stored(const mqtt::Publish& publish, const Route& route) const {
  return route.is_logged || (route.is_durable && publish.qos != Qos::at_most_once) ||
         (publish.retain && journal_.is_on());
}

AckDependency Inbound::once_durable(const Session& session) {
  return {.mark = session.is_durable ? journal_.await() : 0};
}

bool Inbound::is_met(AckDependency condition) const {
  return journal_.is_durable(condition.mark) && barriers_.is_confirmed(BarrierKind::processed, condition.ticket);
}

Reason Inbound::judge(Connection& connection, const mqtt::Publish& publish, Route& route) {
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
  // The journal would wait for room, and all that needs the disk behind it.
  if (publish.payload.size() > mib && is_stored(publish, route) && !staging_.has_whole_copy(connection.id) &&
      publish.payload.size() > context_.shared.store->figures().message_bytes_max) [[unlikely]] {
    return refuse(DropReason::not_stored, Reason::quota_exceeded);
  }
  if (!journal_.takes_more() && publish.qos != Qos::at_most_once && is_stored(publish, route)) [[unlikely]] {
    // Deleting a retained message makes room.
    const bool deletes = publish.retain && publish.payload.empty() && journal_.health() == StoreHealth::full;
    return deletes ? Reason::success : refuse(DropReason::not_stored, Reason::quota_exceeded);
  }
  return Reason::success;
}

BarrierId Inbound::accept(Connection& connection, const mqtt::Publish& publish, const mqtt::Frame& frame,
                          Route& route) {
  // Field by field: a temporary would be copied while its stores are still under way, which stalls the CPU.
  Publication publication({context_.self, connection.id}, connection.session);
  MessageView& message = publication.message;
  message.topic = publish.topic;
  message.properties = publish.properties;
  message.payload = publish.payload;
  message.facts.qos = publish.qos;
  message.facts.retain = publish.retain;
  Buffer forwarded(&context_.pool);
  if (publish.alias != 0 || publish.expiry_s) {
    mqtt::copy_forwarded_properties(publish.properties, forwarded);
    message.properties = forwarded.bytes();
    message.facts.expiry_s = publish.expiry_s;
  }
  if (frame.flags() == 0 && publish.alias == 0 && !mqtt::has_padded_length(frame) && !connection.is_link) {
    publication.plain_packet(connection.peer.version) = frame.whole;
  }
  if (publish.qos == Qos::exactly_once && connection.session->is_durable) {
    publication.awaits_pubrel = publish.id;
  }
  publication.must_be_kept = publish.qos != Qos::at_most_once;
  const bool adds_to_disk = is_stored(publish, route);
  const std::uint64_t records_before = journal_.records_written();
  const BarrierId waits_for = fanout_.publish(publication, route);
  const bool is_spared = adds_to_disk && journal_.health() == StoreHealth::behind &&
                         is_light(connection, message, journal_.records_written() - records_before);
  hold_if_congested(connection, adds_to_disk && !is_spared);
  return waits_for;
}

// False if the first packet stands alone.
bool Inbound::accept_burst(Connection& connection, const mqtt::Publish& first, const mqtt::Frame& frame, Bytes& rest,
                           const Route& route) {
  if (rest.empty() || frame.flags() != 0 || !first.properties.empty() || mqtt::has_padded_length(frame) ||
      frame.whole.size() >= burst_bytes_max || connection.is_link) {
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
  hold_if_congested(connection, route.is_logged);
  return true;
}

// A client that sends a small message now and then is not why storage is behind.
bool Inbound::is_light(const Connection& connection, const MessageView& message, std::uint64_t records) {
  const std::uint64_t bytes = message.size() + 64 * records;
  if (message.facts.qos == Qos::at_most_once || !connection.traffic->pending.empty() || bytes > light_bytes_max ||
      spared_bytes_ >= spared_bytes_max) {
    return false;
  }
  spared_bytes_ += bytes;
  return true;
}

void Inbound::hold_if_congested(Connection& connection, bool adds_to_disk) {
  if (adds_to_disk && journal_.health() == StoreHealth::behind && connection.holds == 0) [[unlikely]] {
    FlowControl::hold(connection);
    held_by_disk_.push_back(connection.id);
  }
  if (channel_.is_congested() && connection.holds == 0) [[unlikely]] {
    FlowControl::hold(connection);
    held_by_channel_.push_back(connection.id);
  }
}

void Inbound::on_pubrel(Connection& connection, mqtt::PacketId id) {
  Session& session = *connection.session;
  std::vector<mqtt::PacketId>& awaiting = session_table_.touch(session).awaiting_pubrel;
  const auto place = std::ranges::lower_bound(awaiting, id);
  const bool is_known = place != awaiting.end() && *place == id;
  if (is_known) {
    awaiting.erase(place);
  }
  if (is_known && session.is_durable) {
    journal_.write(record::Completed{session.stored_as, id});
  }
  // After PUBCOMP the client may use the identifier again, and must not be taken to repeat itself.
  acknowledge(connection, {PacketType::pubcomp, is_known ? Reason::success : Reason::packet_identifier_not_found, id},
              once_durable(session));
}

void Inbound::acknowledge(Connection& connection, mqtt::Acknowledgement packet, AckDependency waits_for) {
  RingQueue<PendingAcknowledgement>& pending = connection.traffic->pending;
  const bool waits = waits_for.ticket != 0 || waits_for.mark != 0;
  if (!waits && pending.empty()) [[likely]] {
    mqtt::encode_acknowledgement(transport_.output(connection), connection.peer.version, packet);
    return;
  }
  pending.push_back({waits_for, packet});
  if (waits) {
    waiters_.push_back({waits_for, connection.id});
  }
}

void Inbound::release_acknowledgements() {
  while (!waiters_.empty() && is_met(waiters_.front().condition)) {
    Connection* const connection = context_.connections.find(waiters_.pop_front().connection);
    if (connection == nullptr || connection->phase != Phase::connected) {
      continue;
    }
    RingQueue<PendingAcknowledgement>& pending = transport_.touch(*connection).pending;
    while (!pending.empty() && is_met(pending.front().waits_for)) {
      mqtt::encode_acknowledgement(transport_.output(*connection), connection->peer.version,
                                   pending.pop_front().packet);
      if (pending.empty()) {
        flow_control_.resume(*connection);
      }
    }
  }
}

void Inbound::on_shard_message(ShardIndex /*from*/, const msg::FeedsSlowDisk& feeds) {
  if (Connection* const connection = context_.connections.find(feeds.connection)) {
    hold_if_congested(*connection, true);
  }
}

bool Inbound::has_work() const {
  return flow_control_.resumed_count() != 0 || (!held_by_channel_.empty() && !channel_.is_congested());
}

void Inbound::release_all(std::vector<ConnectionId>& held) {
  for (const ConnectionId id : held) {
    flow_control_.release(id);
  }
  held.clear();
}

void Inbound::run_resumed() {
  if (!channel_.is_congested()) {
    release_all(held_by_channel_);
  }
  if (journal_.health() != StoreHealth::behind) {
    release_all(held_by_disk_);
    spared_bytes_ = 0;
  }
  for (std::size_t count = flow_control_.resumed_count(); count > 0; --count) {
    if (Connection* const connection = context_.connections.find(flow_control_.take_resumed())) {
      receive(*connection, {});
    }
  }
}

}  // namespace ternmq::broker
