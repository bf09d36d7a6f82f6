#include "broker/protocol/packet_reader.hpp"

#include <algorithm>

#include "broker/delivery/holds.hpp"
#include "broker/delivery/outbound.hpp"
#include "broker/limits/memory_budget.hpp"
#include "broker/model/bridge_hooks.hpp"
#include "broker/protocol/connect_handler.hpp"
#include "broker/protocol/disconnector.hpp"
#include "broker/protocol/publish_handler.hpp"
#include "broker/protocol/rate_limiter.hpp"
#include "broker/protocol/subscribe_handler.hpp"
#include "broker/state/flow_control.hpp"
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
using mqtt::Reason;
using mqtt::Violation;

// Room for a client id, a will and credentials, each of the greatest length.
constexpr std::size_t connect_bytes_max = 384 * kib;
// Message delivery stops at a far lower limit, and output ahead of a streamed payload is not counted. So only unread
// replies can reach this limit.
constexpr std::size_t unread_bytes_max = 4 * mib;
// With this many acknowledgements waiting for other shards, further input waits too.
constexpr std::size_t pending_max = 4096;
constexpr Violation never_reads{Reason::quota_exceeded, "it keeps sending, but does not read the replies"};

bool bypasses_hold(PacketType type) {
  return type == PacketType::puback || type == PacketType::pubrec || type == PacketType::pubcomp ||
         type == PacketType::pingreq;
}

bool disconnect_must_wait(const Connection& connection, const mqtt::Frame& frame) {
  return frame.type() == PacketType::disconnect && !connection.io_buffers->pending.empty() &&
         !connection.is_being_drained;
}

bool takes_packets(const Connection& connection) {
  const IoBuffers& io_buffers = *connection.io_buffers;
  return connection.phase == Phase::connected &&
         ((io_buffers.suback.empty() && io_buffers.pending.size() < pending_max) || connection.is_being_drained);
}

}  // namespace

void PacketReader::receive(Connection& connection, Bytes fresh) {
  IoBuffers& io_buffers = transport_.mark_dirty(connection);
  if (!io_buffers.deferred_input.empty()) {
    io_buffers.deferred_input.drop_front(consume(connection, io_buffers.deferred_input.bytes(), true));
  }
  if (io_buffers.input.empty()) {
    io_buffers.input.append(fresh.subspan(consume(connection, fresh, false)));
  } else {
    make_room_for_packet(io_buffers.input, fresh.size());
    io_buffers.input.append(fresh);
    io_buffers.input.drop_front(consume(connection, io_buffers.input.bytes(), false));
  }
  if (connection.input_ended && !is_blocked(connection)) {
    disconnector_.on_peer_closed(connection);
  } else if (const std::size_t unread = io_buffers.output.size() - io_buffers.stream_at;
             unread > unread_bytes_max ||
             (unread > 2 * Transport::output_bytes_max && !memory_budget_.allows(2 * unread))) {
    disconnector_.close_with_reason(connection, never_reads);
  }
  transport_.regulate_reading(connection);
}

// Reserves space for all of a very large packet, since growing by doubling would copy most of it in one turn. The
// sender must first have sent a sixteenth of it, so a header alone cannot claim the memory.
void PacketReader::make_room_for_packet(Buffer& input, std::size_t fresh_bytes) const {
  if (input.size() >= mib && input.size() + fresh_bytes > input.capacity()) [[unlikely]] {
    const mqtt::Varint length = mqtt::get_varint(input.bytes().data(), input.size(), 1);
    const std::size_t size = length.end + length.value + mib;  // Plus what may arrive before reading pauses.
    if (size > input.size() + fresh_bytes && size / 16 <= input.size() && memory_budget_.allows(4 * size)) {
      input.reserve(size - input.size());
    }
  }
}

void PacketReader::drain(Connection& connection) {
  connection.is_being_drained = true;
  receive(connection, {});
}

std::size_t PacketReader::consume_connect(Connection& connection, Bytes bytes) {
  if (bytes.empty()) {
    return 0;
  }
  if (connection.is_outbound_bridge) {
    return transport_.handler_of(connection).on_input(connection, bytes);
  }
  if (bytes.front() == tls_record::handshake && connection.tls == nullptr) {
    disconnector_.close_silently(connection, "the client speaks TLS to a plain port");
  } else if (to_text(bytes).starts_with("GET ")) {
    disconnector_.close_silently(connection, "the client speaks HTTP or WebSocket to a listener for bare MQTT");
  } else if (starts_proxy_header(bytes)) {
    disconnector_.close_silently(connection, "it sent a PROXY header, but is not in the listener's proxy_from");
  } else if (static_cast<PacketType>(bytes.front() >> 4) != PacketType::connect) {
    disconnector_.close_silently(connection, mqtt::violation::not_connect.text);
  } else if (const auto frame =
                 mqtt::next_frame(bytes, std::min<std::size_t>(connect_bytes_max, context_.limits.packet_bytes_max));
             !frame) {
    disconnector_.close_silently(connection, frame.error()->text);
  } else if (!frame->empty()) {
    context_.counters.received_packets += 1;
    connect_handler_.on_connect(connection, *frame);
    return frame->whole.size();
  }
  return 0;
}

std::size_t PacketReader::consume(Connection& connection, Bytes bytes, bool is_stash) {
  Bytes rest = bytes.subspan(connection.phase == Phase::awaiting_connect ? consume_connect(connection, bytes) : 0);
  Buffer& deferred_input = connection.io_buffers->deferred_input;
  const std::size_t packet_bytes_max = std::min(context_.limits.packet_bytes_max, mqtt::varint_max);
  const bool is_paced = context_.limits.paces();
  while (takes_packets(connection)) {
    const auto frame = mqtt::next_frame(rest, packet_bytes_max);
    const bool must_wait =
        (connection.holds != 0 && !connection.is_being_drained) || (!is_stash && !deferred_input.empty());
    if (!frame) [[unlikely]] {
      if (!must_wait) {
        disconnector_.close_with_reason(connection, *frame.error());
      }
      break;
    }
    // A very large packet is not copied to the deferred input. Reading pauses behind it anyway.
    const bool stays =
        must_wait && (is_stash || (deferred_input.empty() && frame->whole.size() > BodyStaging::payload_bytes_min));
    if (frame->empty() || stays || disconnect_must_wait(connection, *frame)) {
      break;
    }
    const Bytes with_frame = std::exchange(rest, rest.subspan(frame->whole.size()));
    if (must_wait && !bypasses_hold(frame->type())) [[unlikely]] {
      deferred_input.append(frame->whole);
      holds_.note_waiting(connection, *frame);
    } else if (const Violation* const violation = is_paced ? handle_rate_limited(connection, *frame, rest)
                                                           : handle(connection, *frame, rest)) [[unlikely]] {
      if (violation == &PublishHandler::retry_later) {
        return bytes.size() - with_frame.size();
      }
      disconnector_.close_with_reason(connection, *violation, mqtt::describe(*frame, connection.peer.version));
    }
  }
  if (rest.size() != bytes.size()) {
    connection.is_stuck_receiving = false;
  }
  return bytes.size() - rest.size();
}

// Handles one packet at a time, since a burst would be charged as a single packet.
const Violation* PacketReader::handle_rate_limited(Connection& connection, const mqtt::Frame& frame, Bytes& rest) {
  if (connection.is_outbound_bridge || connection.session->actor().role != config::Role::device) {
    return handle(connection, frame, rest);
  }
  Bytes nothing;
  const Violation* const violation = handle(connection, frame, nothing);
  return violation != nullptr ? violation : rate_limiter_.charge(connection, frame);
}

const Violation* PacketReader::handle(Connection& connection, const mqtt::Frame& frame, Bytes& rest) {
  const mqtt::Version version = connection.peer.version;
  if (version == mqtt::Version::v5 && mqtt::has_padded_length(frame)) [[unlikely]] {
    return &mqtt::violation::bad_varint;
  }
  if (frame.type() == PacketType::publish) {
    const Violation* const violation = publish_handler_.on_publish(connection, frame, rest);
    if (frame.whole.size() > BodyStaging::payload_bytes_min && violation != &PublishHandler::retry_later) [[unlikely]] {
      staging_.finish(connection.id);
    }
    return violation;
  }
  context_.counters.received_packets += 1;
  if (connection.is_outbound_bridge && (frame.type() < PacketType::publish || frame.type() > PacketType::pubcomp))
      [[unlikely]] {
    return bridge_hooks_.on_packet(connection, frame);
  }
  switch (frame.type()) {
    case PacketType::puback:
    case PacketType::pubrec:
    case PacketType::pubrel:
    case PacketType::pubcomp: {
      const auto ack = mqtt::parse_acknowledgement(frame, version);
      if (ack && ack->type == PacketType::pubrel) {
        publish_handler_.on_pubrel(connection, ack->id);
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
      const Violation* const violation = mqtt::check_empty_packet(frame, version);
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

void PacketReader::run_resumed() {
  for (std::size_t count = flow_control_.resumed_count(); count > 0; --count) {
    if (Connection* const connection = context_.connections.find(flow_control_.take_resumed())) {
      receive(*connection, {});
    }
  }
}

}  // namespace ternmq::broker
