// Builds and sends segments: pending data, acknowledgements, probes and resets.
#include "net/tcp/tcp.hpp"

namespace ternmq::net {
namespace {

// What one connection may send before the next has its turn.
constexpr std::uint32_t quantum_bytes = 32 * kib;
constexpr std::uint32_t frame_payload_bytes_max = UINT16_MAX - transport_offset6 - tcp_header_bytes_max;

unsigned window_shift_of(const Connection& connection) { return connection.scales_windows ? receive_window_shift : 0; }

// While reading is paused, the window's right edge stays fixed, so the window closes as it fills.
std::uint16_t window_field(const Connection& connection) {
  if (connection.lacks_room) {
    return 0;
  }
  std::uint32_t window = connection.in.window_edge - connection.in.next;
  if (!connection.is_paused) {
    const std::uint32_t limit = connection.scales_windows ? receive_window_max : UINT16_MAX;
    window = std::max(window, limit - std::min(limit, connection.unread_bytes()));
  }
  return static_cast<std::uint16_t>(window >> window_shift_of(connection));
}

}  // namespace

std::uint16_t Tcp::link_mss(const Flow& flow) const { return mss_within(link_.mtu_to(flow.remote), flow.remote); }

Tcp::Outcome Tcp::transmit_some(Connection& connection) {
  if (connection.stage == Stage::closed) {
    return Outcome::finished;
  }
  if (connection.stage == Stage::syn_sent || connection.stage == Stage::syn_received) {
    connection.owes_ack = connection.owes_ack && !send_syn(connection, IfRingIsFull::refuse);
    return connection.owes_ack ? Outcome::refused : Outcome::finished;
  }
  if (connection.transfer != nullptr) {
    if (const Outcome outcome = transmit_data(connection); outcome != Outcome::finished) {
      return outcome;
    }
  }
  if (connection.owes_window_probe) {  // A number that the peer already has makes it answer.
    Segment probe = segment_of(connection, connection.out.unacknowledged - 1, flag::ack);
    const bool owed_ack = connection.owes_ack;
    if (!send_segment(connection, probe, {})) {
      return Outcome::refused;
    }
    connection.owes_window_probe = false;
    connection.owes_ack = owed_ack;
  }
  return !connection.owes_ack || send_ack(connection) ? Outcome::finished : Outcome::refused;
}

Tcp::Outcome Tcp::transmit_data(Connection& connection) {
  // Only a bare acknowledgement carries SACK blocks.
  if (connection.owes_ack && connection.transfer->reassembly.has_gap(connection.in.next) && !send_ack(connection)) {
    return Outcome::refused;
  }
  const std::uint16_t room = payload_room(link_mss(connection.flow), connection.uses_timestamps);
  if (connection.out.agreed_mss > room) {  // A lease or a router has lowered the MTU.
    connection.out.agreed_mss = room;
    connection.transfer->sender.lower_mss(room, context_.now);
  }
  const Nic::Capabilities& card = link_.capabilities();
  const bool uses_tso = card.offloads_checksums &&
                        (connection.flow.remote.is_v4() ? card.offloads_segmentation : card.offloads_segmentation6);
  std::uint32_t sent_bytes = 0;
  while (const auto next = connection.transfer->sender.next(uses_tso ? frame_payload_bytes_max : 0, context_.now)) {
    if (sent_bytes >= quantum_bytes || !send_data(connection, *next)) {
      return sent_bytes > 0 ? Outcome::has_more : Outcome::refused;
    }
    sent_bytes += next->range.size();
  }
  return Outcome::finished;
}

bool Tcp::send_data(Connection& connection, const Sender::Transmission& transmission) {
  Sender& sender = connection.transfer->sender;
  const Seq queue_end = sender.queue().end();
  Segment segment = segment_of(connection, transmission.range.begin, flag::ack);
  if (transmission.range.end >= queue_end) {
    segment.flags |= transmission.range.end == queue_end ? flag::psh : flag::fin;
  }
  const SeqRange data{transmission.range.begin, std::min(transmission.range.end, queue_end)};
  if (!send_segment(connection, segment, sender.queue().gather(data, pieces_))) {
    return false;
  }
  sender.on_transmitted(transmission, context_.now);
  return true;
}

// If the ring is full, the acknowledgement stays pending.
bool Tcp::send_ack(Connection& connection, std::optional<SeqRange> duplicate) {
  const Seq peer_edge = connection.out.unacknowledged + connection.out.peer_window;
  const bool window_shrank = connection.out.next > peer_edge + (connection.out.fin_was_sent ? 1 : 0);
  Segment segment = segment_of(connection, window_shrank ? peer_edge : connection.out.next, flag::ack);
  if (connection.out.uses_sack && duplicate) {
    segment.sacks.add(*duplicate);
  }
  if (connection.out.uses_sack && connection.transfer != nullptr) {
    connection.transfer->reassembly.report(connection.in.next, segment.sacks);
  }
  if (send_segment(connection, segment, {})) {
    return true;
  }
  connection.owes_ack = true;
  want_flush(connection);
  return false;
}

bool Tcp::send_syn(const ConnectionState& state, IfRingIsFull if_full) {
  const std::uint8_t flags = state.stage == Stage::syn_sent ? flag::syn : flag::syn | flag::ack;
  Segment segment = segment_of(state, state.out.next - 1, flags);
  segment.window = UINT16_MAX;
  segment.offer = {.mss = link_mss(state.flow), .permits_sack = state.out.uses_sack};
  if (state.scales_windows) {
    segment.offer.window_shift = receive_window_shift;
  }
  return emit(state.flow, segment, {}, 0, if_full);
}

void Tcp::send_reset(const Flow& flow, Seq seq, std::optional<Seq> ack) {
  ++context_.counters.resets_sent;
  Segment segment{.seq = seq, .ack = ack.value_or(Seq{}), .flags = flag::rst};
  if (ack) {
    segment.flags |= flag::ack;
  }
  emit(flow, segment, {}, 0, IfRingIsFull::keep);
}

// RFC 9293, 3.10.7.1.
void Tcp::refuse(const Flow& flow, const Segment& segment) {
  if (!resets_.allows(context_)) {
    return;
  }
  if (segment.has(flag::ack)) {
    send_reset(flow, segment.ack, std::nullopt);
  } else {
    send_reset(flow, Seq{}, segment.end());
  }
}

Segment Tcp::segment_of(const ConnectionState& state, Seq seq, std::uint8_t flags) const {
  Segment segment{.seq = seq, .ack = state.in.next, .flags = flags};
  if (state.uses_timestamps) {
    segment.timestamps = {wrapping_ms(context_.now) + state.timestamp_offset, state.in.recent_timestamp};
  }
  return segment;
}

bool Tcp::send_segment(Connection& connection, Segment& segment, std::span<const Bytes> payload) {
  segment.window = window_field(connection);
  if (!emit(connection.flow, segment, payload, connection.out.mss, IfRingIsFull::refuse)) {
    return false;
  }
  ReceiveState& in = connection.in;
  in.acknowledged = in.next;
  in.window_edge = std::max(in.window_edge, in.next + (std::size_t{segment.window} << window_shift_of(connection)));
  connection.owes_ack = false;
  return true;
}

bool Tcp::emit(const Flow& flow, Segment& segment, std::span<const Bytes> payload, std::uint16_t mss,
               IfRingIsFull if_full) {
  if (link_.awaits_ring() && if_full == IfRingIsFull::refuse) {
    return false;
  }
  segment.from_port = flow.local_port;
  segment.to_port = flow.remote_port;
  const std::size_t tcp_at = transport_offset_to(flow.remote);
  std::array<std::uint8_t, transport_offset6 + tcp_header_bytes_max> room{};
  const std::size_t header_bytes = write_tcp_header(&room[tcp_at], segment);
  const std::size_t payload_bytes = size_of(payload);
  OutgoingPacket packet{.ip = {link_.source_for(flow.remote), flow.remote, Protocol::tcp},
                        .headers = {room.data(), tcp_at + header_bytes},
                        .payload = payload,
                        .segment_bytes = payload_bytes > mss ? mss : std::uint16_t{0}};
  Checksum checksum = pseudo_header_sum(packet.ip, header_bytes + payload_bytes);
  std::uint8_t* const checksum_at = &room[tcp_at + tcp_checksum_offset];
  if (link_.capabilities().offloads_checksums) {
    packet.checksum_start = static_cast<std::uint16_t>(tcp_at);
    put16(checksum_at, checksum.sum());
  } else {
    checksum.add(packet.headers.subspan(tcp_at));
    for (const Bytes piece : payload) {
      checksum.add(piece);
    }
    put16(checksum_at, checksum.finish());
  }
  return link_.send(packet, if_full);
}

}  // namespace ternmq::net
