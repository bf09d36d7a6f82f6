// The state of each segment in flight: delivered, or lost according to RACK (RFC 8985).
#pragma once
#include <optional>

#include "base/containers/ring_queue.hpp"
#include "base/time.hpp"
#include "net/wire/tcp_wire.hpp"

namespace ternmq::net {

// What was learned from one acknowledgement.
struct Delivery {
  std::uint32_t bytes = 0;
  std::optional<Duration> round_trip;  // Of a segment that was sent once.
  bool acknowledges_resent = false;
  bool includes_original = false;
  bool shows_reordering = false;
};

class Scoreboard {
 public:
  static constexpr std::size_t segments_max = 8192;

  struct Arrival {
    RunTime now;
    // A retransmission sent after this time cannot be what was acknowledged.
    RunTime sent_by;
  };

  explicit Scoreboard(BlockPool* pool) : segments_(pool), resends_(pool) {}

  [[nodiscard]] bool empty() const { return segments_.empty(); }
  [[nodiscard]] bool is_full() const { return segments_.size() >= segments_max; }
  [[nodiscard]] std::uint32_t sacked_segments() const { return sacked_segments_; }
  [[nodiscard]] std::uint32_t sacked_bytes() const { return sacked_bytes_; }
  [[nodiscard]] std::uint32_t lost_bytes() const { return lost_bytes_; }
  [[nodiscard]] SeqRange first() const { return segments_[0].range; }
  [[nodiscard]] SeqRange last() const { return segments_[segments_.size() - 1].range; }

  void on_sent(SeqRange range, std::uint32_t mss, RunTime now);
  // The range is made of whole segments.
  void on_resent(SeqRange range, RunTime now);
  // The blocks must lie within what is in flight.
  Delivery on_acknowledged(Seq acknowledged, const SackBlocks& blocks, const Arrival& arrival);

  // Marks what is overdue, and returns when to look again.
  RunTime detect_losses(Duration reordering_window, RunTime now);
  void mark_first_lost();
  void mark_all_lost();
  void forget_losses();
  // Cuts up the segments that are larger than this, and marks their parts lost.
  void cut_to(std::uint32_t mss);

  // The first lost segment, or nothing.
  [[nodiscard]] std::optional<SeqRange> first_lost();
  // Extends a lost range over the lost segments behind it.
  [[nodiscard]] SeqRange widen_lost(SeqRange range, std::uint32_t bytes_max) const;

  void rebind(BlockPool* pool) {
    segments_.rebind(pool);
    resends_.rebind(pool);
  }

 private:
  enum class SegmentState : std::uint8_t { in_flight, sacked, lost };

  struct Sent {
    RunTime at;
    SeqRange range;
    Seq order;  // Transmission order, since all segments of one turn have the same time.
    SegmentState state = SegmentState::in_flight;
    bool was_resent = false;
  };

  struct Resend {
    Seq end;
    Seq order;
  };

  // Of the segment that holds this number, or else of the next.
  [[nodiscard]] std::size_t index_of(Seq seq) const;
  void set_segment_state(std::size_t index, SegmentState state);
  void note_delivery(const Sent& segment, const Arrival& arrival, Delivery& delivery);
  void apply_block(SeqRange block, const Arrival& arrival, Delivery& delivery);
  // `never` if nothing that was sent after it has arrived.
  [[nodiscard]] RunTime overdue_at(const Sent& segment, Duration reordering_window) const;

  RingQueue<Sent> segments_;
  RingQueue<Resend> resends_;  // In the order of time. Those that no longer match a segment are skipped.
  SackBlocks known_blocks_;
  Duration newest_round_trip_{};
  Seq newest_delivered_;  // A `Sent::order`.
  Seq orders_;
  std::optional<Seq> highest_delivered_;
  std::uint32_t judged_ = 0;     // No segment before this index is in flight for the first time.
  std::uint32_t lost_from_ = 0;  // No segment before this index is lost.
  std::uint32_t sacked_segments_ = 0;
  std::uint32_t sacked_bytes_ = 0;
  std::uint32_t lost_bytes_ = 0;
};

}  // namespace ternmq::net
