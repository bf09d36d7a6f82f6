// What to send, and the timers. sender_recovery.cpp reads the acknowledgements.
#include "net/tcp/sender.hpp"

namespace ternmq::net {
namespace {

using std::chrono::milliseconds;

constexpr std::uint32_t backlog_bytes_max = 32 * kib;
constexpr Duration peer_ack_delay_max = milliseconds{200};
constexpr Duration probe_margin = milliseconds{2};
constexpr Duration window_probe_gap_max = std::chrono::seconds{10};
constexpr std::uint16_t minutes_until_full_mss = 10;  // RFC 1191, 6.3.
constexpr std::uint8_t timeout_doublings_max = 10;

// Path MTU black hole detection: the MSS to fall back to after so many timeouts in a row.
struct Fallback {
  std::uint8_t timeouts;
  std::uint16_t mss;
};
constexpr std::array fallbacks{Fallback{3, 1200}, Fallback{5, 524}};

std::uint16_t wrapping_minute(RunTime now) {
  return static_cast<std::uint16_t>(now.time_since_epoch() / std::chrono::minutes{1});
}

std::uint8_t doubled(std::uint8_t doublings) { return std::min<std::uint8_t>(doublings + 1, timeout_doublings_max); }

}  // namespace

Sender::Sender(BlockPool* pool, SendState& state, Counters& counters, RunTime now)
    : state_(&state),
      counters_(&counters),
      queue_(pool, state.next),
      board_(pool),
      progressed_at_(now),
      heard_at_(now),
      recovery_end_(state.next),
      window_limited_until_(state.next),
      widened_until_(state.next) {}

void Sender::rebind(BlockPool* pool, SendState& state, Counters* counters) {
  state_ = &state;
  counters_ = counters;
  queue_.rebind(pool);
  board_.rebind(pool);
}

bool Sender::has_backlog() const {
  const std::uint32_t unsent = unsent_bytes();
  return unsent >= backlog_bytes_max || (unsent > 0 && queue_.reach(state_->next) < unsent);
}

Duration Sender::unanswered_for(RunTime now) const {
  return state_->peer_window == 0 ? std::min(stalled_for(now), now - heard_at_) : stalled_for(now);
}

void Sender::push(Buffer bytes, RunTime now) {
  if (is_idle()) {
    progressed_at_ = heard_at_ = now;
    restart_after_idle(now);
  }
  if (!bytes.empty()) {
    queue_.push(std::move(bytes));
  }
}

void Sender::abandon() {
  queue_.release_before(queue_.end());
  board_.on_acknowledged(state_->next, {}, {});
  state_->unacknowledged = state_->next = queue_.end();
  state_->fin_is_queued = false;
  timeout_at_ = probe_at_ = reordering_ends_at_ = never;
}

std::optional<Sender::Transmission> Sender::next(std::uint32_t bytes_max, RunTime now) {
  if (!owes_probe_ && bytes_in_flight() >= state_->congestion.size) {
    window_limited_until_ = state_->next;
    return std::nullopt;
  }
  if (const auto resend = next_resend()) {
    return resend;
  }
  if (state_->mss < state_->agreed_mss && phase_ == Phase::open &&
      static_cast<std::uint16_t>(wrapping_minute(now) - state_->mss_lowered_at_minute) > minutes_until_full_mss) {
    state_->mss = state_->agreed_mss;
  }
  if (const auto fresh = next_fresh(owes_probe_ ? state_->mss : std::max<std::uint32_t>(bytes_max, state_->mss))) {
    return fresh;
  }
  if (owes_probe_) {
    return Transmission{.range = board_.last(), .resends = true};
  }
  if (timeout_at_ == never && !is_idle()) {  // The peer's window is closed.
    timeout_at_ = now + state_->round_trip.timeout(0);
  }
  return std::nullopt;
}

void Sender::on_transmitted(const Transmission& sent, RunTime now) {
  const bool is_probe = std::exchange(owes_probe_, false);
  state_->sent_at_ms = wrapping_ms(now);
  recovery_sent_bytes_ += sent.range.size();
  if (board_.empty()) {
    progressed_at_ = now;
    timeouts_ = 0;
  }
  if (sent.range.begin == state_->unacknowledged || is_probe) {
    timeout_at_ = now + state_->round_trip.timeout(state_->backoff);
  }
  if (sent.resends) {
    ++counters_->retransmissions;
    board_.on_resent(sent.range, now);
    if (undo_ && phase_ != Phase::open) {
      undo_->resent_bytes += sent.range.size();
      undo_->first_resent_ms = undo_->first_resent_ms.value_or(wrapping_ms(now));
    }
  } else {
    board_.on_sent(sent.range, state_->mss, now);
    state_->next = sent.range.end;
    state_->fin_was_sent = sent.range.begin == queue_.end();
  }
  if (is_probe) {
    ++counters_->tail_probes;
    state_->probe_awaits_sample = true;
    probe_end_ = state_->next;
    probe_was_resend_ = sent.resends;
  } else {
    schedule_probe(now);
  }
}

// Data sent into a zero window was dropped, so it should not wait for a timer that has backed off.
void Sender::on_window_opened(RunTime now) {
  progressed_at_ = now;
  state_->backoff = timeouts_ = 0;
  restart_timers(now);
}

void Sender::lower_mss(std::uint16_t mss, RunTime now) {
  if (mss < state_->mss) {
    ++counters_->mtu_reductions;
    state_->mss = mss;
    state_->mss_lowered_at_minute = wrapping_minute(now);
    board_.cut_to(mss);
  }
}

bool Sender::on_timer(RunTime now, bool ring_is_full) {
  if (reordering_ends_at_ <= now) {
    detect_losses(now);
    pace_recovery(0);
  }
  // Not a real timeout if our own full transmit ring has kept the probe or retransmission from being sent.
  const bool awaits_ring = ring_is_full && (owes_probe_ || (board_.lost_bytes() > 0 && bytes_in_flight() == 0));
  if (probe_at_ <= now || (timeout_at_ <= now && awaits_ring)) {
    owes_probe_ = owes_probe_ || probe_at_ <= now;
    probe_at_ = never;
    timeout_at_ = now + state_->round_trip.timeout(state_->backoff);
  }
  if (timeout_at_ > now) {
    return false;
  }
  timeouts_ = doubled(timeouts_);
  if (!board_.empty()) {
    on_timeout(now);
    return false;
  }
  ++counters_->window_probes;
  timeout_at_ = now + std::min(state_->round_trip.timeout(timeouts_), window_probe_gap_max);
  return true;
}

std::uint32_t Sender::bytes_in_flight() const {
  const std::uint32_t left_network = board_.sacked_bytes() + board_.lost_bytes() + duplicate_acks_ * state_->mss;
  return outstanding_bytes() - std::min(outstanding_bytes(), left_network);
}

std::uint32_t Sender::peer_room() const {
  const std::uint32_t window = std::min(state_->peer_window, 2 * congestion_window_max);
  return window - std::min(window, outstanding_bytes());
}

std::optional<Sender::Transmission> Sender::next_resend() {
  const std::optional<SeqRange> lost = board_.first_lost();
  if (!lost) {
    return std::nullopt;
  }
  // The first segment goes even into a window that has shrunk, where it serves as the probe.
  const std::uint32_t offset = lost->begin - state_->unacknowledged;
  if (offset > 0 && offset >= state_->peer_window) {
    return std::nullopt;
  }
  const std::uint32_t reach = lost->begin == queue_.end() ? 0 : queue_.reach(lost->begin);
  return Transmission{.range = board_.widen_lost(*lost, std::min<std::uint32_t>(state_->mss, reach)), .resends = true};
}

std::optional<Sender::Transmission> Sender::next_fresh(std::uint32_t bytes_max) {
  const std::uint32_t unsent = unsent_bytes();
  const std::uint32_t mss = state_->mss;
  if (unsent == 0) {
    return owes_fin() ? std::optional{Transmission{.range = {state_->next, state_->next + 1}}} : std::nullopt;
  }
  const std::uint32_t room = peer_room();
  const bool would_be_silly = room < std::min(unsent, mss) && !board_.empty();  // RFC 9293, 3.8.6.2.1.
  if (room == 0 || would_be_silly || board_.is_full()) {
    return std::nullopt;
  }
  const std::uint32_t allowed = owes_probe_ ? mss : state_->congestion.size - bytes_in_flight();
  std::uint32_t size = std::min({bytes_max, (allowed + mss - 1) / mss * mss, room, queue_.reach(state_->next)});
  if (size < unsent && size > mss) {
    size -= size % mss;
  }
  return Transmission{.range = {state_->next, state_->next + size}};
}

// RFC 2861: a window that went unused halves with each timeout's worth of silence.
void Sender::restart_after_idle(RunTime now) {
  CongestionWindow& window = state_->congestion;
  const std::uint32_t initial = initial_window_segments * state_->mss;
  if (window.size <= initial) {
    return;
  }
  const auto halvings = milliseconds{wrapping_ms(now) - state_->sent_at_ms} / state_->round_trip.timeout(0);
  if (halvings > 0) {
    window.threshold = std::max(window.threshold, window.size / 4 * 3);
    window.size = std::max(window.size >> std::min<std::int64_t>(halvings, 31), initial);
    cubic_ = {};
  }
}

void Sender::restart_timers(RunTime now) {
  owes_probe_ = false;
  timeout_at_ = board_.empty() ? never : now + state_->round_trip.timeout(state_->backoff);
  schedule_probe(now);
}

// RFC 8985, 7.2.
void Sender::schedule_probe(RunTime now) {
  probe_at_ = never;
  if (board_.empty() || !state_->uses_sack || phase_ != Phase::open || board_.sacked_segments() > 0 || probe_end_ ||
      !state_->round_trip.is_known() || state_->probe_awaits_sample) {
    return;
  }
  const Duration margin = outstanding_bytes() < 2U * state_->mss ? peer_ack_delay_max : probe_margin;
  probe_at_ = std::min(timeout_at_, now + 2 * state_->round_trip.smoothed() + margin);
}

void Sender::on_timeout(RunTime now) {
  ++counters_->timeouts;
  begin_recovery(Phase::timed_out);
  cubic_.on_timeout();
  board_.mark_all_lost();
  duplicate_acks_ = 0;
  reordering_ends_at_ = never;
  for (const Fallback fallback : fallbacks) {
    if (timeouts_ >= fallback.timeouts && board_.first().size() > fallback.mss && state_->peer_window > 0) {
      lower_mss(fallback.mss, now);
    }
  }
  state_->congestion.size = state_->mss;
  state_->backoff = doubled(state_->backoff);
  timeout_at_ = now + state_->round_trip.timeout(state_->backoff);
}

}  // namespace ternmq::net
