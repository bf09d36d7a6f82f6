// Segments that arrive on an open connection: RFC 9293, 3.10.7.4, with RFC 5961 and RFC 7323.
#include <bit>

#include "net/tcp/tcp.hpp"

namespace ternmq::net {
namespace {

constexpr std::uint16_t timestamp_life_hours = 24 * 24;
constexpr Duration challenge_gap = std::chrono::milliseconds{500};
// Less than this is acknowledged at the end of the turn, when a reply can carry it.
constexpr std::uint32_t unacknowledged_bytes_max = 16 * kib;
constexpr std::size_t delivery_bytes_max = 256 * kib;

bool fails_paws(const Connection& connection, const Segment& segment, RunTime now) {
  return connection.uses_timestamps && segment.timestamps &&
         Seq{segment.timestamps->value} < Seq{connection.in.recent_timestamp} &&
         static_cast<std::uint16_t>(wrapping_hour(now) - connection.in.heard_at_hour) < timestamp_life_hours;
}

// A segment that only touches the window passes, so that its acknowledgement counts while the window is shut.
bool touches_window(const ReceiveState& in, const Segment& segment) {
  return segment.seq.is_within(in.next - (segment.end() - segment.seq), in.window_edge);
}

std::optional<SeqRange> repeated_part(const Connection& connection, const Segment& segment) {
  const SeqRange range{segment.seq, segment.end()};
  if (range.empty()) {
    return std::nullopt;
  }
  if (range.begin < connection.in.next) {
    return SeqRange{range.begin, std::min(range.end, connection.in.next)};
  }
  const bool is_held = connection.transfer != nullptr && connection.transfer->reassembly.holds(range);
  return is_held ? std::optional{range} : std::nullopt;
}

bool has_gap(const Connection& connection) {
  return connection.transfer != nullptr && connection.transfer->reassembly.has_gap(connection.in.next);
}

}  // namespace

// Only a handshake ends at an ICMP error, as RFC 5461, 4 describes: an open connection outlasts a broken route.
bool Tcp::receive(const IcmpError& report) {
  Connection* const connection = find(report.flow);
  if (connection == nullptr) {
    return false;
  }
  if (report.error_kind == IcmpErrorKind::too_big) {
    return lower_path_mtu(*connection, report);
  }
  if (connection->stage != Stage::syn_sent || Seq{report.sequence} != connection->out.next - 1) {
    return false;
  }
  fail(*connection, report.error_kind == IcmpErrorKind::refused ? Failure::refused : Failure::unreachable);
  return true;
}

bool Tcp::lower_path_mtu(Connection& connection, const IcmpError& report) {
  const SendState& out = connection.out;
  const Ip& peer = connection.flow.remote;
  if (out.unacknowledged == out.next || !Seq{report.sequence}.is_within(out.unacknowledged, out.next - 1) ||
      (!peer.is_v4() && report.mtu < mtu_min6)) {  // RFC 8201, 4.
    return false;
  }
  const auto room_within = [&](std::uint16_t mtu) {
    return payload_room(mss_within(mtu, peer), connection.uses_timestamps);
  };
  const std::uint16_t least_mtu = peer.is_v4() ? mtu_min : mtu_min6;
  std::uint16_t mss = room_within(std::max(report.mtu, least_mtu));
  if (mss < out.mss && out.mss < out.agreed_mss) {  // Each cut splits every segment in flight, so there must be few.
    mss = std::min(mss, std::max<std::uint16_t>(out.mss - out.mss / 8, room_within(least_mtu)));
  }
  connection.transfer->sender.lower_mss(mss, context_.now);
  want_flush(connection);
  return true;
}

void Tcp::receive_open(Connection& connection, const Segment& segment) {
  if (connection.stage == Stage::closed || !screen(connection, segment)) {
    return;
  }
  if (segment.seq <= connection.in.acknowledged) {
    connection.in.recent_timestamp = segment.timestamps ? segment.timestamps->value : connection.in.recent_timestamp;
    connection.in.heard_at_hour = wrapping_hour(context_.now);
  }
  want_flush(connection);
  receive_ack(connection, segment);
  if (segment.end() != segment.seq) {
    receive_data(connection, segment);
  }
  if (connection.stage == Stage::open && connection.fin_was_received && connection.out.fin_is_acknowledged()) {
    if (connection.closed_first) {
      begin_time_wait(connection);
    } else {
      end(connection);
    }
  }
  want_events(connection);
}

// Checks that the segment is acceptable. False if it needs no further processing.
bool Tcp::screen(Connection& connection, const Segment& segment) {
  if (segment.has(flag::rst)) {
    receive_reset(connection, segment);
    return false;
  }
  const Seq oldest_ack = connection.out.unacknowledged - (std::size_t{1} << connection.peer_window_bits);
  const bool is_plausible =
      segment.has(flag::ack) && !segment.has(flag::syn) && segment.ack.is_within(oldest_ack, connection.out.next);
  if (is_plausible && touches_window(connection.in, segment) && !fails_paws(connection, segment, context_.now)) {
    return true;
  }
  // Old data, window probes and keep-alives always get their answer.
  if (is_plausible && (segment.end() != segment.seq || segment.seq == connection.in.next - 1)) {
    send_ack(connection, repeated_part(connection, segment));
    return false;
  }
  ++context_.counters.segments_rejected;
  if (segment.has(flag::ack | flag::syn)) {
    challenge(connection);
  }
  return false;
}

void Tcp::receive_reset(Connection& connection, const Segment& segment) {
  // This also ends TIME-WAIT, against RFC 1337: a device that reboots with the same port and number gets in no other
  // way. The peer numbers its reset by the last acknowledgement that it saw, or by its own FIN.
  if (segment.seq == connection.in.next || segment.seq == connection.in.acknowledged ||
      segment.seq == connection.received_end()) {
    ++context_.counters.resets_received;
    end(connection);
    return;
  }
  ++context_.counters.segments_rejected;
  if (segment.seq.is_within(connection.in.next, connection.in.window_edge)) {
    challenge(connection);
  }
}

// Sends a challenge ACK (RFC 5961). The rate limit is per connection, since a shared one would be a side channel.
void Tcp::challenge(Connection& connection) {
  const auto tick = static_cast<std::uint16_t>(context_.now.time_since_epoch() / challenge_gap | 0x8000);
  if (std::exchange(connection.in.challenged_at_tick, tick) == tick) {
    ++context_.counters.replies_limited;
  } else {
    send_ack(connection);
  }
}

void Tcp::receive_ack(Connection& connection, const Segment& segment) {
  SendState& out = connection.out;
  const std::uint32_t old_window = out.peer_window;
  if (segment.ack > out.unacknowledged ||
      (segment.ack == out.unacknowledged && segment.seq >= connection.in.window_source)) {
    out.peer_window = std::uint32_t{segment.window} << connection.peer_window_shift;
    connection.in.window_source = std::min(segment.seq, connection.in.next);
    const auto bits = std::max<unsigned>(std::bit_width(out.peer_window), connection.peer_window_bits);
    connection.peer_window_bits = bits & 0x1F;
  }
  if (connection.transfer == nullptr || connection.transfer->sender.is_idle()) {
    return;
  }
  Sender::Acknowledgement ack{.segment = segment, .changes_window = out.peer_window != old_window};
  if (connection.uses_timestamps && segment.timestamps) {
    ack.echoed_ms = segment.timestamps->echo - connection.timestamp_offset;
  }
  connection.transfer->sender.on_acknowledged(ack, context_.now);
  if (old_window == 0 && out.peer_window > 0) {
    connection.transfer->sender.on_window_opened(context_.now);
  }
  recount(connection);
}

void Tcp::receive_data(Connection& connection, const Segment& segment) {
  ReceiveState& in = connection.in;
  const std::optional<SeqRange> repeated = repeated_part(connection, segment);
  const Seq payload_end = segment.seq + segment.payload.size();
  const Seq begin = std::max(segment.seq, in.next);
  const Seq end = std::min(payload_end, in.window_edge);
  const bool is_plain = segment.seq == in.next && end == payload_end && !has_gap(connection);
  connection.owes_ack = true;
  if (begin < end && !connection.fin_was_received) {
    if (connection.holder == Holder::nobody) {  // RFC 1122, 4.2.2.13.
      reset(connection);
      return;
    }
    const Bytes bytes = segment.payload.subspan(begin - segment.seq, end - begin);
    if (begin == in.next) {
      receive_in_order(connection, bytes);
    } else if (store(connection, begin, bytes)) {
      ++context_.counters.segments_out_of_order;
    }
  }
  if (segment.has(flag::fin) && payload_end.is_within(in.next, in.window_edge)) {
    receive_fin(connection, payload_end);
  } else if (connection.transfer != nullptr && connection.transfer->early_fin) {
    receive_fin(connection, *connection.transfer->early_fin);
  }
  if (connection.stage != Stage::closed && (!is_plain || in.next - in.acknowledged >= unacknowledged_bytes_max)) {
    send_ack(connection, repeated);
  }
}

void Tcp::receive_in_order(Connection& connection, Bytes bytes) {
  const bool is_direct = connection.is_reading() && connection.unread_bytes() == 0;
  if (!is_direct && !store(connection, connection.in.next, bytes)) {
    connection.lacks_room = !connection.is_reading();
    return;
  }
  connection.in.next = connection.in.next + bytes.size();
  if (connection.transfer != nullptr && !connection.transfer->reassembly.empty()) {
    ReassemblyQueue& reassembly = connection.transfer->reassembly;
    if (is_direct) {
      reassembly.drop_before(connection.in.next);
      recount(connection);
    }
    const Seq filled_to = reassembly.contiguous_range_at(connection.in.next).end;
    if (std::exchange(connection.in.next, filled_to) != filled_to) {
      connection.transfer->gap_ends_at = never;  // The next gap gets a fresh timeout.
    }
  }
  if (is_direct) {
    context_.handler.on_received(connection.tag, bytes);
  }
  deliver_unread(connection);
}

bool Tcp::store(Connection& connection, Seq begin, Bytes bytes) {
  // Any peer can send out-of-order data, so that may use only half of the buffer limit.
  const std::size_t buffered = context_.counters.buffered_bytes;
  if (buffered + bytes.size() > buffer_bytes_max_ ||
      (begin != connection.in.next && buffered > buffer_bytes_max_ / 2) ||
      !transfer_of(connection).reassembly.store(begin, bytes)) {
    ++context_.counters.segments_without_room;
    return false;
  }
  recount(connection);
  return true;
}

void Tcp::receive_fin(Connection& connection, Seq fin) {
  if (connection.fin_was_received || connection.stage != Stage::open) {
    return;
  }
  if (fin > connection.in.next) {
    transfer_of(connection).early_fin = fin;
    return;
  }
  if (connection.transfer != nullptr) {
    connection.transfer->early_fin.reset();
  }
  if (fin != connection.in.next) {
    return;
  }
  if (connection.transfer != nullptr) {
    connection.transfer->reassembly.drop_from(fin);
    recount(connection);
  }
  connection.fin_was_received = true;
  connection.closed_first = connection.out.fin_was_sent;
  connection.in.next = fin + 1;
  connection.in.window_edge = std::max(connection.in.window_edge, connection.in.next);
}

void Tcp::deliver_unread(Connection& connection) {
  for (std::size_t given = 0; given < delivery_bytes_max && connection.is_reading() && connection.unread_bytes() > 0;) {
    const Buffer run = connection.transfer->reassembly.take_first();
    given += run.size();
    recount(connection);
    // Send a window update if the peer may have run out of window.
    connection.owes_ack =
        connection.owes_ack || connection.in.window_edge - connection.in.next < receive_window_max / 2;
    want_flush(connection);
    context_.handler.on_received(connection.tag, run.bytes());
  }
}

}  // namespace ternmq::net
