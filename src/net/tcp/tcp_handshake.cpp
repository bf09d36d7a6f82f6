// The passive open: admission, the half-open table and SYN cookies.
#include "net/tcp/tcp.hpp"

namespace ternmq::net {
namespace {

constexpr std::uint16_t default_mss = 536;
constexpr std::uint16_t default_mss6 = 1220;
constexpr std::uint16_t mss_min = 128;  // Tiny segments would let a peer waste our CPU time.
constexpr std::uint8_t syn_ack_repeats_max = 4;

bool is_bare_syn(const Segment& segment) { return segment.has(flag::syn) && !segment.has(flag::ack); }

// RFC 6191.
bool may_reopen(const Connection& old, const Segment& syn) {
  if (old.uses_timestamps && syn.timestamps && syn.timestamps->value != old.in.recent_timestamp) {
    return Seq{syn.timestamps->value} > Seq{old.in.recent_timestamp};
  }
  return syn.seq >= old.in.next || (syn.timestamps && !old.uses_timestamps);
}

void start_sequence(ConnectionState& state, Seq initial) { state.out.unacknowledged = state.out.next = initial + 1; }

}  // namespace

void Tcp::receive(const Flow& flow, const Segment& segment) {
  Connection* const connection = find(flow);
  if (connection == nullptr) {
    receive_without_connection(flow, segment);
  } else if (connection->stage == Stage::syn_received) {
    receive_half_open(*connection, segment);
  } else if (connection->stage == Stage::syn_sent) {
    receive_syn_sent(*connection, segment);
  } else if (connection->stage == Stage::time_wait && is_bare_syn(segment) && may_reopen(*connection, segment)) {
    reopen(*connection, segment);
  } else {
    receive_open(*connection, segment);
  }
}

void Tcp::receive_without_connection(const Flow& flow, const Segment& segment) {
  if (!is_bare_syn(segment) && refused_.has(secrets_.hash(flow))) {
    ++context_.counters.ignored;
    return;
  }
  if (segment.has(flag::rst) || !admits(flow, segment)) {
    return;
  }
  if (is_bare_syn(segment)) {
    if (has_time_for(flow)) {
      answer_syn(flow, segment);
    }
  } else if (segment.has(flag::ack) && !segment.has(flag::syn) && context_.now < cookies_hold_until_) {
    redeem_cookie(flow, segment);
  } else if (segment.has(flag::ack)) {
    refuse(flow, segment);
  }
}

void Tcp::receive_half_open(Connection& connection, const Segment& segment) {
  if (segment.has(flag::rst)) {
    if (segment.seq == connection.in.next) {
      end(connection);
    }
  } else if (!admits(connection.flow, segment)) {
    refused_.add(secrets_.hash(connection.flow));
    end(connection);
  } else if (is_bare_syn(segment)) {
    // A SYN of another attempt gets the same answer, which makes a real peer reset the old one.
    connection.out.backoff = std::max<std::uint8_t>(connection.out.backoff, 1);
    connection.owes_ack = true;
    want_flush(connection);
  } else if (!segment.has(flag::ack) || segment.has(flag::syn) ||
             !segment.seq.is_within(connection.in.next, connection.in.window_edge)) {
    ++context_.counters.segments_rejected;
  } else if (segment.ack != connection.out.next) {
    refuse(connection.flow, segment);
  } else {
    --context_.counters.half_open;
    end_handshake(connection);
    establish(connection, segment);
  }
}

void Tcp::end_handshake(Connection& connection) const {
  Transfer& transfer = *connection.transfer;
  if (connection.out.backoff == 0) {
    connection.out.round_trip.add_sample(context_.now - (transfer.limit_at - RoundTrip{}.timeout(0)));
  }
  connection.out.backoff = 0;
  transfer.limit_at = never;
}

bool Tcp::admits(const Flow& flow, const Segment& segment) {
  const Admission admission = context_.handler.admit(flow);
  if (admission == Admission::reset) {
    refuse(flow, segment);
  } else if (admission == Admission::ignore) {
    ++context_.counters.ignored;
  }
  return admission == Admission::accept;
}

bool Tcp::has_time_for(const Flow& flow) {
  const bool has_time = context_.handler.has_time_for(flow);
  context_.counters.ignored += has_time ? 0 : 1;
  return has_time;
}

// Data in a SYN is not acknowledged, so the peer sends it again.
Connection* Tcp::answer_syn(const Flow& flow, const Segment& syn) {
  refused_.remove(secrets_.hash(flow));
  ConnectionState state = begin(flow);
  agree(state, syn.seq, syn.offer, syn.timestamps);
  if (context_.counters.half_open >= half_open_max) {
    start_sequence(state, secrets_.make_cookie(link_.source_for(flow.remote), flow, syn.seq, syn.offer));
    cookies_hold_until_ = context_.now + 2 * TcpSecrets::cookie_period;
    ++context_.counters.cookies_sent;
    send_syn(state, IfRingIsFull::keep);
    return nullptr;
  }
  ++context_.counters.half_open;
  Connection& connection = insert(std::move(state));
  transfer_of(connection).limit_at = context_.now + RoundTrip{}.timeout(0);
  connection.owes_ack = true;
  want_flush(connection);
  return &connection;
}

// A wrong cookie gets no reset: it may be a later segment of a peer whose first one was lost.
void Tcp::redeem_cookie(const Flow& flow, const Segment& segment) {
  const auto offer = secrets_.check_cookie(link_.source_for(flow.remote), flow, segment.seq - 1, segment.ack - 1);
  if (!offer) {
    ++context_.counters.segments_rejected;
    return;
  }
  if (!has_time_for(flow)) {  // A peer could collect cookies and use them all at once.
    refused_.add(secrets_.hash(flow));
    return;
  }
  ++context_.counters.cookies_accepted;
  ConnectionState state = begin(flow);
  agree(state, segment.seq - 1, *offer, segment.timestamps);
  start_sequence(state, segment.ack - 1);
  establish(insert(std::move(state)), segment);
}

ConnectionState Tcp::begin(const Flow& flow) {
  const TcpSecrets::Origin origin = secrets_.origin(link_.source_for(flow.remote), flow);
  ConnectionState state{.flow = flow, .timestamp_offset = origin.timestamp_offset};
  start_sequence(state, origin.sequence);
  return state;
}

void Tcp::agree(ConnectionState& state, Seq peer_start, const SynOptions& offer,
                const std::optional<Timestamps>& timestamps) {
  const Seq next = peer_start + 1;
  state.in = {.next = next,
              .acknowledged = next,
              .window_edge = next + UINT16_MAX,
              .window_source = peer_start,
              .recent_timestamp = timestamps ? timestamps->value : 0,
              .heard_at_hour = wrapping_hour(context_.now)};
  state.peer_window_shift = offer.window_shift.value_or(0) & 0x0F;
  state.scales_windows = offer.window_shift.has_value();
  state.uses_timestamps = timestamps.has_value();
  const std::uint16_t unstated_mss = state.flow.remote.is_v4() ? default_mss : default_mss6;
  const std::uint16_t mss = std::clamp(offer.mss == 0 ? unstated_mss : offer.mss, mss_min, link_mss(state.flow));
  state.out.mss = state.out.agreed_mss = payload_room(mss, state.uses_timestamps);
  state.out.congestion.size = initial_window_segments * state.out.mss;
  state.out.uses_sack = offer.permits_sack;
}

void Tcp::open(Connection& connection, const Segment& segment) {
  if (!connection.out.round_trip.is_known() && connection.uses_timestamps && segment.timestamps) {
    const std::uint32_t age_ms = wrapping_ms(context_.now) + connection.timestamp_offset - segment.timestamps->echo;
    if (age_ms < 3000) {
      connection.out.round_trip.add_sample(std::chrono::milliseconds{age_ms + 1});
    }
  }
  connection.stage = Stage::open;
  connection.holder = Holder::handler;
  want_flush(connection);
}

void Tcp::establish(Connection& connection, const Segment& segment) {
  open(connection, segment);
  connection.owes_ack = false;
  if (const std::optional<Tag> tag = context_.handler.on_accepted(connection.flow, connection.handle())) {
    ++context_.counters.accepted;
    connection.tag = *tag;
    receive_open(connection, segment);
  } else {
    reset(connection);
    connection.holder = Holder::nobody;
  }
}

// Frames of an adopted flow keep coming to this stack, so its successor counts as adopted too.
void Tcp::reopen(Connection& old, const Segment& syn) {
  if (!admits(old.flow, syn) || !has_time_for(old.flow)) {
    return;
  }
  const Seq old_end = old.out.next;
  end(old);
  if (Connection* const successor = answer_syn(old.flow, syn)) {
    successor->is_adopted = old.is_adopted;
    if (successor->out.next <= old_end) {  // A fast connection outruns the clock of RFC 6528.
      start_sequence(*successor, old_end + UINT16_MAX);
      const RunTime limit_at = successor->transfer->limit_at;
      successor->transfer.reset();
      transfer_of(*successor).limit_at = limit_at;
    }
  }
}

void Tcp::repeat_syn_ack(Connection& connection) {
  if (connection.out.backoff == syn_ack_repeats_max) {
    end(connection);
    return;
  }
  connection.transfer->limit_at = context_.now + RoundTrip{}.timeout(++connection.out.backoff);
  connection.owes_ack = true;
}

}  // namespace ternmq::net
