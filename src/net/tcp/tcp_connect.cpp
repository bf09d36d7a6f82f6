// The active open: RFC 9293, 3.10.7.3.
#include <bit>

#include "net/tcp/tcp.hpp"

namespace ternmq::net {

std::optional<Flow> Tcp::connect(const Ip& remote, std::uint16_t port) {
  const auto flow = context_.draw_flow(remote, port, [&](const Flow& it) { return find(it) == nullptr; });
  if (!flow) {
    return std::nullopt;
  }
  ConnectionState state = begin(*flow);
  state.stage = Stage::syn_sent;
  state.scales_windows = state.uses_timestamps = state.out.uses_sack = true;  // Offered: the SYN-ACK decides.
  Connection& connection = insert(std::move(state));
  transfer_of(connection).limit_at = context_.now + RoundTrip{}.timeout(0);
  connection.owes_ack = true;
  want_flush(connection);
  return flow;
}

void Tcp::abandon(const Flow& flow) {
  if (Connection* const connection = find(flow); connection != nullptr && connection->stage == Stage::syn_sent) {
    end(*connection);
  }
}

// A bare SYN is ignored. A peer that opens at the same moment answers ours too, and that completes the handshake.
// Data in the SYN-ACK is not acknowledged, so the peer sends it again.
void Tcp::receive_syn_sent(Connection& connection, const Segment& segment) {
  if (!segment.has(flag::ack) || segment.ack != connection.out.next) {
    ++context_.counters.segments_rejected;
    if (segment.has(flag::ack) && !segment.has(flag::rst)) {  // The peer still has an old connection of this flow.
      refuse(connection.flow, segment);
    }
    return;
  }
  if (segment.has(flag::rst)) {
    ++context_.counters.resets_received;
    fail(connection, Failure::refused);
    return;
  }
  if (!segment.has(flag::syn)) {
    ++context_.counters.segments_rejected;
    return;
  }
  agree(connection, segment.seq, segment.offer, segment.timestamps);
  connection.out.peer_window = segment.window;  // RFC 7323, 2.2: a SYN's window is never scaled.
  connection.peer_window_bits = std::bit_width(connection.out.peer_window) & 0x1F;
  end_handshake(connection);
  open(connection, segment);
  connection.owes_ack = true;
  if (const std::optional<Tag> tag = caller_->on_connected(connection.flow, connection.handle())) {
    ++context_.counters.dialed;
    connection.tag = *tag;
  } else {
    reset(connection);
    connection.holder = Holder::nobody;
  }
}

void Tcp::fail(Connection& connection, Failure failure) {
  end(connection);
  caller_->on_not_connected(connection.flow, failure);
}

void Tcp::repeat_syn(Connection& connection) {
  ++context_.counters.retransmissions;
  connection.transfer->limit_at = context_.now + RoundTrip{}.timeout(++connection.out.backoff);
  connection.owes_ack = true;
}

}  // namespace ternmq::net
