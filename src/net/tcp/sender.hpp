// Decides what a connection sends and when, while it has something unacknowledged. Its caller does the sending.
#pragma once
#include <optional>

#include "net/tcp/congestion.hpp"
#include "net/tcp/scoreboard.hpp"
#include "net/tcp/send_queue.hpp"
#include "net/wire/counters.hpp"

namespace ternmq::net {

// The part of the sending side that an idle connection keeps.
struct SendState {
  Seq unacknowledged;
  Seq next;
  std::uint32_t peer_window = 0;
  CongestionWindow congestion;
  RoundTrip round_trip;
  std::uint32_t sent_at_ms = 0;
  std::uint16_t mss = 0;  // Payload, with the timestamps taken off.
  std::uint16_t agreed_mss = 0;
  std::uint16_t mss_lowered_at_minute = 0;
  std::uint8_t backoff = 0;
  bool uses_sack : 1 = false;
  bool path_reorders : 1 = false;
  bool probe_awaits_sample : 1 = false;  // RFC 8985, 7.3: no second probe without a fresh round trip.
  bool fin_is_queued : 1 = false;
  bool fin_was_sent : 1 = false;

  [[nodiscard]] bool fin_is_acknowledged() const { return fin_was_sent && unacknowledged == next; }
};

inline std::uint32_t wrapping_ms(RunTime now) {
  return static_cast<std::uint32_t>(now.time_since_epoch() / std::chrono::milliseconds{1});
}

class Sender {
 public:
  struct Acknowledgement {
    const Segment& segment;
    std::optional<std::uint32_t> echoed_ms;  // Our own timestamp, as `wrapping_ms` gave it.
    bool changes_window = false;
  };

  // A FIN takes the sequence number after the queue's last byte.
  struct Transmission {
    SeqRange range;
    bool resends = false;
  };

  Sender(BlockPool* pool, SendState& state, Counters& counters, RunTime now);
  // For a connection that changes stacks.
  void rebind(BlockPool* pool, SendState& state, Counters* counters);

  [[nodiscard]] const SendQueue& queue() const { return queue_; }
  [[nodiscard]] std::uint32_t unsent_bytes() const { return state_->fin_was_sent ? 0 : queue_.end() - state_->next; }
  [[nodiscard]] bool is_idle() const { return queue_.empty() && board_.empty() && !owes_fin(); }
  // Whether the handler should hold its next bytes back.
  [[nodiscard]] bool has_backlog() const;
  [[nodiscard]] Duration stalled_for(RunTime now) const { return is_idle() ? Duration{} : now - progressed_at_; }
  // As `stalled_for`, but a peer that has closed its window counts as alive while it answers.
  [[nodiscard]] Duration unanswered_for(RunTime now) const;

  void push(Buffer bytes, RunTime now);
  // Drops all that is queued.
  void abandon();
  // At most one segment, or up to `bytes_max` in whole segments.
  [[nodiscard]] std::optional<Transmission> next(std::uint32_t bytes_max, RunTime now);
  void on_transmitted(const Transmission& sent, RunTime now);
  // The number must be one that was sent, and the state must hold the segment's window already.
  void on_acknowledged(const Acknowledgement& ack, RunTime now);
  void on_window_opened(RunTime now);
  void lower_mss(std::uint16_t mss, RunTime now);

  [[nodiscard]] RunTime deadline() const { return std::min({timeout_at_, probe_at_, reordering_ends_at_}); }
  // True if the peer's window is to be probed.
  [[nodiscard]] bool on_timer(RunTime now, bool ring_is_full);

 private:
  enum class Phase : std::uint8_t { open, recovering, timed_out };

  // The state needed to detect a spurious recovery and undo it.
  struct Undo {
    Cubic cubic;
    CongestionWindow congestion;
    Seq from;
    std::uint32_t resent_bytes = 0;  // Less those that the peer reported as duplicates.
    std::optional<std::uint32_t> first_resent_ms;
    bool echo_was_checked = false;
  };

  [[nodiscard]] bool owes_fin() const { return state_->fin_is_queued && !state_->fin_was_sent; }
  [[nodiscard]] std::uint32_t outstanding_bytes() const { return state_->next - state_->unacknowledged; }
  [[nodiscard]] std::uint32_t bytes_in_flight() const;
  [[nodiscard]] std::uint32_t peer_room() const;
  [[nodiscard]] std::optional<Transmission> next_resend();
  [[nodiscard]] std::optional<Transmission> next_fresh(std::uint32_t bytes_max);
  void restart_after_idle(RunTime now);
  void restart_timers(RunTime now);
  void schedule_probe(RunTime now);
  void on_timeout(RunTime now);

  // In sender_recovery.cpp.
  [[nodiscard]] SackBlocks usable_blocks(const Segment& segment) const;
  void count_duplicates(const Acknowledgement& ack, std::uint32_t advanced_bytes, Delivery& delivery);
  void measure(const Acknowledgement& ack, const Delivery& delivery, RunTime now);
  void check_probe_outcome(const Segment& segment, bool advanced, const std::optional<SeqRange>& duplicate);
  [[nodiscard]] bool was_spurious(const Acknowledgement& ack, const Delivery& delivery,
                                  const std::optional<SeqRange>& duplicate);
  void undo_recovery();
  void end_recovery();
  void detect_losses(RunTime now);
  void begin_recovery(Phase phase);
  void pace_recovery(std::uint32_t delivered_bytes);

  SendState* state_;
  Counters* counters_;
  SendQueue queue_;
  Scoreboard board_;
  Cubic cubic_;
  std::optional<Undo> undo_;

  RunTime timeout_at_ = never;
  RunTime probe_at_ = never;
  RunTime reordering_ends_at_ = never;
  RunTime progressed_at_;
  RunTime heard_at_;

  Seq recovery_end_;
  Seq window_limited_until_;  // Only what was sent while the window was full may grow it.
  Seq widened_until_;         // The reordering window grows once a round trip.
  std::optional<Seq> probe_end_;
  std::uint32_t recovery_flight_bytes_ = 0;
  std::uint32_t recovery_delivered_bytes_ = 0;
  std::uint32_t recovery_sent_bytes_ = 0;
  std::uint32_t duplicate_acks_ = 0;  // Only without SACK.
  Phase phase_ = Phase::open;
  std::uint8_t timeouts_ = 0;  // Or window probes, since the last progress.
  std::uint8_t reordering_steps_ = 1;
  std::uint8_t recoveries_until_narrow_ = 0;
  bool owes_probe_ = false;
  bool probe_was_resend_ = false;
};

}  // namespace ternmq::net
