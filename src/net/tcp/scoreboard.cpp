#include "net/tcp/scoreboard.hpp"

#include <algorithm>

namespace ternmq::net {

void Scoreboard::on_sent(SeqRange range, std::uint32_t mss, RunTime now) {
  while (!range.empty()) {
    const Seq end = range.begin + std::min(range.size(), mss);
    orders_ = orders_ + 1;
    segments_.push_back({.at = now, .range = {range.begin, end}, .order = orders_});
    range.begin = end;
  }
}

void Scoreboard::on_resent(SeqRange range, RunTime now) {
  if (resends_.size() >= 2 * segments_max) {
    resends_.remove_if([&](const Resend& resend) {
      const std::size_t index = index_of(resend.end - 1);
      return index == segments_.size() || segments_[index].order != resend.order;
    });
  }
  for (std::size_t i = index_of(range.begin); i < segments_.size() && segments_[i].range.end <= range.end; ++i) {
    set_segment_state(i, SegmentState::in_flight);
    orders_ = orders_ + 1;
    segments_[i].at = now;
    segments_[i].order = orders_;
    segments_[i].was_resent = true;
    resends_.push_back({segments_[i].range.end, orders_});
  }
}

Delivery Scoreboard::on_acknowledged(Seq acknowledged, const SackBlocks& blocks, const Arrival& arrival) {
  Delivery delivery;
  while (!segments_.empty() && segments_.front().range.begin < acknowledged) {
    Sent& segment = segments_.front();
    const SegmentState state = segment.state;
    delivery.acknowledges_resent |= segment.was_resent;
    set_segment_state(0, SegmentState::in_flight);
    if (segment.range.end > acknowledged) {
      delivery.bytes += state == SegmentState::sacked ? 0 : acknowledged - segment.range.begin;
      segment.range.begin = acknowledged;
      set_segment_state(0, state);
      break;
    }
    if (state != SegmentState::sacked) {
      note_delivery(segment, arrival, delivery);
    }
    segments_.pop_front();
    judged_ -= std::min(judged_, 1U);
    lost_from_ -= std::min(lost_from_, 1U);
  }
  if (delivery.acknowledges_resent) {  // Segments after a filled gap were acknowledged late.
    delivery.round_trip.reset();
  }
  SackBlocks sorted = blocks;
  sorted.sort();
  for (const SeqRange block : sorted.all()) {
    apply_block(block, arrival, delivery);
  }
  known_blocks_ = sorted;
  return delivery;
}

RunTime Scoreboard::detect_losses(Duration reordering_window, RunTime now) {
  RunTime next = never;
  // False if the segment may still arrive, and then so may all that were sent after it.
  const auto judge = [&](std::size_t index) {
    const RunTime due = overdue_at(segments_[index], reordering_window);
    if (due > now) {
      next = std::min(next, due);
      return false;
    }
    set_segment_state(index, SegmentState::lost);
    return true;
  };
  for (; judged_ < segments_.size(); ++judged_) {
    if (segments_[judged_].state == SegmentState::in_flight && !segments_[judged_].was_resent && !judge(judged_)) {
      break;
    }
  }
  for (; !resends_.empty(); resends_.pop_front()) {
    const std::size_t index = index_of(resends_.front().end - 1);
    if (index < segments_.size() && segments_[index].order == resends_.front().order &&
        segments_[index].state == SegmentState::in_flight && !judge(index)) {
      break;
    }
  }
  return next;
}

void Scoreboard::mark_first_lost() {
  if (!empty() && segments_.front().state == SegmentState::in_flight) {
    set_segment_state(0, SegmentState::lost);
  }
}

void Scoreboard::mark_all_lost() {
  // A peer that holds the first segment would have acknowledged it, so it has thrown away what it reported.
  const bool peer_reneged = segments_.front().state == SegmentState::sacked;
  for (std::size_t index = 0; index < segments_.size(); ++index) {
    if (peer_reneged || segments_[index].state != SegmentState::sacked) {
      set_segment_state(index, SegmentState::lost);
    }
  }
  known_blocks_ = {};
}

void Scoreboard::forget_losses() {
  for (std::size_t index = lost_from_; index < segments_.size() && lost_bytes_ > 0; ++index) {
    if (segments_[index].state == SegmentState::lost && !segments_[index].was_resent) {
      set_segment_state(index, SegmentState::in_flight);
    }
  }
  judged_ = 0;
  newest_delivered_ =
      orders_ - (1U << 30);  // It may have been credited to a retransmission, and would mark them lost again.
}

void Scoreboard::cut_to(std::uint32_t mss) {
  for (std::size_t left = segments_.size(); left > 0; --left) {
    const bool is_too_big = segments_.front().range.size() > mss;
    const SegmentState state = segments_.front().state;
    set_segment_state(0, SegmentState::in_flight);
    Sent rest = segments_.pop_front();
    while (!rest.range.empty()) {
      Sent& part = segments_.push_back(rest);
      part.range.end = rest.range.begin = rest.range.begin + std::min(rest.range.size(), mss);
      set_segment_state(segments_.size() - 1, is_too_big && state != SegmentState::sacked ? SegmentState::lost : state);
    }
  }
  judged_ = lost_from_ = 0;
}

std::optional<SeqRange> Scoreboard::first_lost() {
  if (lost_bytes_ == 0) {
    return std::nullopt;
  }
  while (segments_[lost_from_].state != SegmentState::lost) {
    ++lost_from_;
  }
  return segments_[lost_from_].range;
}

SeqRange Scoreboard::widen_lost(SeqRange range, std::uint32_t bytes_max) const {
  for (std::size_t index = index_of(range.end); index < segments_.size(); ++index) {
    if (segments_[index].state != SegmentState::lost || segments_[index].range.end - range.begin > bytes_max) {
      break;
    }
    range.end = segments_[index].range.end;
  }
  return range;
}

std::size_t Scoreboard::index_of(Seq seq) const {
  return segments_.partition_point([&](const Sent& segment) { return segment.range.end <= seq; });
}

void Scoreboard::set_segment_state(std::size_t index, SegmentState state) {
  Sent& segment = segments_[index];
  if (segment.state == SegmentState::sacked) {
    --sacked_segments_;
    sacked_bytes_ -= segment.range.size();
  } else if (segment.state == SegmentState::lost) {
    lost_bytes_ -= segment.range.size();
  }
  segment.state = state;
  if (state == SegmentState::sacked) {
    ++sacked_segments_;
    sacked_bytes_ += segment.range.size();
  } else if (state == SegmentState::lost) {
    lost_bytes_ += segment.range.size();
    lost_from_ = std::min(lost_from_, static_cast<std::uint32_t>(index));
  }
}

// RFC 8985, 6.2, steps 2 and 3.
void Scoreboard::note_delivery(const Sent& segment, const Arrival& arrival, Delivery& delivery) {
  const Duration round_trip = arrival.now - segment.at;
  delivery.bytes += segment.range.size();
  if (!segment.was_resent) {
    delivery.includes_original = true;
    delivery.round_trip = delivery.round_trip.value_or(round_trip);
  }
  if (!highest_delivered_ || segment.range.end > *highest_delivered_) {
    highest_delivered_ = segment.range.end;
  } else if (!segment.was_resent) {
    delivery.shows_reordering = true;
  }
  const bool is_earlier_copy = segment.was_resent && segment.at > arrival.sent_by;
  if (!is_earlier_copy && segment.order > newest_delivered_) {
    newest_delivered_ = segment.order;
    newest_round_trip_ = round_trip;
  }
}

// Skipping what the last acknowledgement reported keeps a recovery's cost linear in the window.
void Scoreboard::apply_block(SeqRange block, const Arrival& arrival, Delivery& delivery) {
  for (std::size_t i = index_of(block.begin); i < segments_.size() && segments_[i].range.end <= block.end;) {
    const Sent& segment = segments_[i];
    std::size_t next = i + 1;
    if (segment.state == SegmentState::sacked) {
      for (const SeqRange known : known_blocks_.all()) {
        next = known.contains(segment.range) ? std::max(next, index_of(known.end)) : next;
      }
    } else if (segment.range.begin >= block.begin) {
      note_delivery(segment, arrival, delivery);
      set_segment_state(i, SegmentState::sacked);
    }
    i = next;
  }
}

RunTime Scoreboard::overdue_at(const Sent& segment, Duration reordering_window) const {
  return segment.order < newest_delivered_ ? segment.at + newest_round_trip_ + reordering_window : never;
}

}  // namespace ternmq::net
