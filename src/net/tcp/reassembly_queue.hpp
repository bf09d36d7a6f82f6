// Received bytes not yet delivered to the handler: those out of order, and those that arrived while it was paused.
#pragma once
#include <array>
#include <vector>

#include "base/buffer.hpp"
#include "net/wire/tcp_wire.hpp"

namespace ternmq::net {

// `next` is the first number that has not arrived in order.
class ReassemblyQueue {
 public:
  static constexpr std::size_t runs_max = 1024;
  static constexpr std::size_t run_bytes_max = 64 * kib;

  explicit ReassemblyQueue(BlockPool* pool) : pool_(pool) {}

  [[nodiscard]] bool empty() const { return runs_.empty(); }
  [[nodiscard]] std::size_t memory_bytes() const { return memory_bytes_; }
  [[nodiscard]] std::uint32_t ready_bytes(Seq next) const {
    return !empty() && runs_.front().begin < next ? next - runs_.front().begin : 0;
  }
  [[nodiscard]] bool has_gap(Seq next) const { return !empty() && runs_.back().end() > next; }
  [[nodiscard]] bool holds(SeqRange range) const { return contiguous_range_at(range.begin).contains(range); }

  // Keeps those bytes that are new. Nothing is kept if the runs are at their limit.
  [[nodiscard]] bool store(Seq begin, Bytes bytes);
  // The contiguous stored range around this sequence number. Empty if the number is in a gap.
  [[nodiscard]] SeqRange contiguous_range_at(Seq seq) const;
  // For bytes that reached the handler straight from a frame.
  void drop_before(Seq seq);
  void drop_from(Seq seq);
  Buffer take_first();
  // Adds SACK blocks for the out-of-order ranges, the most recent first: RFC 2018, 4.
  void report(Seq next, SackBlocks& blocks) const;

  void rebind(BlockPool* pool);

 private:
  struct Run {
    Seq begin;
    Buffer bytes;

    [[nodiscard]] Seq end() const { return begin + bytes.size(); }
  };

  // Of the run that holds this number, or else of the next.
  [[nodiscard]] std::size_t index_of(Seq seq) const;
  void note_arrival(Seq seq);

  BlockPool* pool_;
  std::vector<Run> runs_;  // In order. They may touch, but never overlap.
  std::size_t memory_bytes_ = 0;
  std::array<Seq, 4> recent_{};  // A sequence number from each of the ranges that grew last.
};

}  // namespace ternmq::net
