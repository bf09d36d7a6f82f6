// A sender's handling of acknowledgements: window growth, loss detection, recovery, and undoing a spurious recovery.
#include "net/tcp/sender.hpp"

namespace ternmq::net {
namespace {

constexpr std::uint32_t duplicate_threshold = 3;
constexpr std::uint8_t reordering_steps_max = 16;
constexpr std::uint8_t recoveries_while_wide = 16;

// D-SACK, RFC 2883: the first block reports a duplicate if the cumulative ACK or the second block covers it.
std::optional<SeqRange> reported_duplicate(const Segment& segment) {
  const std::span<const SeqRange> blocks = segment.sacks.all();
  if (!blocks.empty() && blocks[0].begin < blocks[0].end &&
      (blocks[0].end <= segment.ack || (blocks.size() > 1 && blocks[1].contains(blocks[0])))) {
    return blocks[0];
  }
  return std::nullopt;
}

Duration age_of(std::uint32_t stamp_ms, RunTime now) { return std::chrono::milliseconds{wrapping_ms(now) - stamp_ms}; }

}  // namespace

void Sender::on_acknowledged(const Acknowledgement& ack, RunTime now) {
  const Seq before = state_->unacknowledged;
  const bool advanced = ack.segment.ack > before;
  state_->unacknowledged = advanced ? ack.segment.ack : before;
  heard_at_ = now;
  queue_.release_before(state_->unacknowledged);
  RunTime sent_by = now - state_->round_trip.least();
  if (advanced && ack.echoed_ms) {  // While there is a gap, the echoed timestamp does not advance.
    sent_by = std::min(sent_by, now - age_of(*ack.echoed_ms, now) + std::chrono::milliseconds{1});
  }
  Delivery delivery = board_.on_acknowledged(state_->unacknowledged, usable_blocks(ack.segment), {now, sent_by});
  state_->path_reorders = state_->path_reorders || delivery.shows_reordering;
  measure(ack, delivery, now);
  if (!state_->uses_sack) {
    count_duplicates(ack, state_->unacknowledged - before, delivery);
  }

  const std::optional<SeqRange> duplicate = state_->uses_sack ? reported_duplicate(ack.segment) : std::nullopt;
  if (duplicate && state_->unacknowledged >= widened_until_) {  // RFC 8985, 6.2, step 4.
    widened_until_ = state_->next;
    reordering_steps_ = std::min<std::uint8_t>(reordering_steps_ + 1, reordering_steps_max);
    recoveries_until_narrow_ = recoveries_while_wide;
  }
  check_probe_outcome(ack.segment, advanced, duplicate);
  if (undo_ && was_spurious(ack, delivery, duplicate)) {
    undo_recovery();
  } else if (phase_ != Phase::open && state_->unacknowledged >= recovery_end_) {
    end_recovery();
  } else if (phase_ == Phase::recovering && advanced && !state_->uses_sack) {
    board_.mark_first_lost();  // RFC 6582.
  }
  detect_losses(now);

  if (phase_ == Phase::recovering) {
    pace_recovery(delivery.bytes);
  } else if (before < window_limited_until_ && (advanced || state_->uses_sack)) {
    cubic_.grow(state_->congestion, {delivery.bytes, state_->mss, state_->round_trip.smoothed(), now});
  } else {
    cubic_.rest(now);
  }

  if (advanced) {
    progressed_at_ = now;
    timeouts_ = 0;
    // Keep these close to the window, or they would wrap around and compare as ahead of it.
    window_limited_until_ = std::max(window_limited_until_, state_->unacknowledged);
    widened_until_ = std::max(widened_until_, state_->unacknowledged);
    if (undo_ && state_->unacknowledged - undo_->from > 16 * congestion_window_max) {
      undo_.reset();
    }
    restart_timers(now);
  } else if (board_.sacked_segments() > 0) {
    probe_at_ = never;
  }
}

SackBlocks Sender::usable_blocks(const Segment& segment) const {
  SackBlocks usable;
  for (const SeqRange block : segment.sacks.all()) {
    if (state_->uses_sack && SeqRange{state_->unacknowledged, state_->next}.contains(block)) {
      usable.add(block);
    }
  }
  return usable;
}

// Without SACK each duplicate acknowledgement stands for one segment that has arrived.
void Sender::count_duplicates(const Acknowledgement& ack, std::uint32_t advanced_bytes, Delivery& delivery) {
  const std::uint32_t mss = state_->mss;
  if (advanced_bytes > 0) {
    const std::uint32_t counted = std::min(duplicate_acks_, (advanced_bytes - 1) / mss);
    delivery.bytes -= std::min(delivery.bytes, counted * mss);
    duplicate_acks_ = phase_ == Phase::recovering ? duplicate_acks_ - counted : 0;
  } else if (ack.segment.ack == state_->unacknowledged && ack.segment.end() == ack.segment.seq && !ack.changes_window &&
             phase_ != Phase::timed_out && !board_.empty() &&
             duplicate_acks_ < std::max(outstanding_bytes() / mss, duplicate_threshold)) {
    ++duplicate_acks_;
    delivery.bytes = mss;
  }
}

void Sender::measure(const Acknowledgement& ack, const Delivery& delivery, RunTime now) {
  std::optional<Duration> sample = delivery.round_trip;
  if (!sample && delivery.acknowledges_resent && ack.echoed_ms) {
    sample = age_of(*ack.echoed_ms, now) + std::chrono::milliseconds{1};
  }
  if (sample && *sample < std::chrono::minutes{1}) {
    state_->round_trip.add_sample(*sample);
    state_->backoff = 0;
    state_->probe_awaits_sample = false;
  }
}

// RFC 8985, 7.4: a probe that repaired a loss by itself still costs a reduction.
void Sender::check_probe_outcome(const Segment& segment, bool advanced, const std::optional<SeqRange>& duplicate) {
  if (!probe_end_ || segment.ack < *probe_end_) {
    return;
  }
  const bool both_arrived =
      duplicate ? duplicate->end == *probe_end_ : !advanced && segment.sacks.all().empty() && segment.payload.empty();
  if (!probe_was_resend_ || both_arrived) {
    probe_end_.reset();
  } else if (segment.ack > *probe_end_) {
    ++counters_->recoveries;
    probe_end_.reset();
    undo_.reset();
    cubic_.on_loss(state_->congestion, state_->mss);
    state_->congestion.size = state_->congestion.threshold;
  }
}

bool Sender::was_spurious(const Acknowledgement& ack, const Delivery& delivery,
                          const std::optional<SeqRange>& duplicate) {
  // Every retransmission was reported as a duplicate: RFC 3708.
  if (duplicate && undo_->resent_bytes > 0 && SeqRange{undo_->from, state_->next}.contains(*duplicate)) {
    undo_->resent_bytes -= std::min(undo_->resent_bytes, duplicate->size());
    if (undo_->resent_bytes == 0) {
      return true;
    }
  }
  if (phase_ == Phase::open) {
    return false;
  }
  if (!undo_->first_resent_ms) {  // What seemed lost arrived before we could send it again.
    return state_->unacknowledged > undo_->from && (board_.lost_bytes() == 0 || phase_ == Phase::timed_out);
  }
  if (!delivery.acknowledges_resent || std::exchange(undo_->echo_was_checked, true)) {
    // An original transmission that is acknowledged after a timeout shows that the path was only slow: RFC 5682.
    return phase_ == Phase::timed_out && !ack.echoed_ms && state_->uses_sack && delivery.includes_original &&
           state_->unacknowledged <= recovery_end_ && ack.segment.sacks.all().empty();
  }
  // The acknowledgement echoes a time before the retransmission: RFC 3522.
  return ack.echoed_ms ? Seq{*ack.echoed_ms} < Seq{*undo_->first_resent_ms}
                       : phase_ == Phase::timed_out && state_->uses_sack && delivery.includes_original;
}

void Sender::undo_recovery() {
  ++counters_->recoveries_undone;
  state_->path_reorders = state_->path_reorders || phase_ != Phase::timed_out;
  state_->congestion = {std::max(state_->congestion.size, undo_->congestion.size), undo_->congestion.threshold};
  cubic_ = undo_->cubic;
  undo_.reset();
  board_.forget_losses();
  phase_ = Phase::open;
  duplicate_acks_ = 0;
}

void Sender::end_recovery() {
  if (phase_ == Phase::recovering) {
    state_->congestion.size = state_->congestion.threshold;
  }
  phase_ = Phase::open;
  duplicate_acks_ = 0;
  if (recoveries_until_narrow_ > 1) {
    --recoveries_until_narrow_;
  } else {
    reordering_steps_ = 1;
  }
}

void Sender::detect_losses(RunTime now) {
  const std::uint32_t lost_before = board_.lost_bytes();
  if (state_->uses_sack) {
    const RoundTrip& round_trip = state_->round_trip;
    const bool is_sure =
        !state_->path_reorders && (phase_ != Phase::open || board_.sacked_segments() >= duplicate_threshold);
    const Duration window = std::min(reordering_steps_ * round_trip.least() / 4, round_trip.smoothed());
    reordering_ends_at_ = board_.detect_losses(is_sure ? Duration{} : window, now);
  } else if (phase_ == Phase::open && duplicate_acks_ >= duplicate_threshold) {
    board_.mark_first_lost();
  }
  if (phase_ == Phase::open && board_.lost_bytes() > lost_before) {
    ++counters_->recoveries;
    begin_recovery(Phase::recovering);
  }
}

// One episode costs one reduction, even if it ends in a timeout.
void Sender::begin_recovery(Phase phase) {
  if (phase_ == Phase::open) {
    undo_ = Undo{.cubic = cubic_, .congestion = state_->congestion, .from = state_->unacknowledged};
    cubic_.on_loss(state_->congestion, state_->mss);
  } else if (phase_ == Phase::recovering && undo_ && undo_->echo_was_checked) {
    undo_.reset();  // Its loss was real.
  }
  phase_ = phase;
  recovery_end_ = state_->next;
  recovery_flight_bytes_ = std::max(outstanding_bytes(), 1U);
  recovery_delivered_bytes_ = recovery_sent_bytes_ = 0;
  probe_at_ = never;
  probe_end_.reset();
  owes_probe_ = false;
}

// Proportional rate reduction: RFC 6937.
void Sender::pace_recovery(std::uint32_t delivered_bytes) {
  if (phase_ != Phase::recovering) {
    return;
  }
  recovery_delivered_bytes_ += delivered_bytes;
  const std::int64_t in_flight = bytes_in_flight();
  const std::int64_t threshold = state_->congestion.threshold;
  const std::int64_t delivered = recovery_delivered_bytes_;
  std::int64_t allowed = delivered * threshold / recovery_flight_bytes_ - recovery_sent_bytes_;
  if (in_flight <= threshold) {
    const std::int64_t earned = std::max<std::int64_t>(delivered - recovery_sent_bytes_, delivered_bytes);
    allowed = std::min(threshold - in_flight, earned + state_->mss);
  }
  allowed = std::max<std::int64_t>(allowed, recovery_sent_bytes_ == 0 ? state_->mss : 0);
  state_->congestion.size =
      static_cast<std::uint32_t>(std::clamp<std::int64_t>(in_flight + allowed, state_->mss, congestion_window_max));
}

}  // namespace ternmq::net
