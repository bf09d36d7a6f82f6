// The telemetry log: readings are copied here from the journal in large frames, and expire a segment at a time.
#pragma once
#include "platform/store.hpp"
#include "storage/journal/frames.hpp"

namespace ternmq::storage {

// Every segment starts with a frame, whose header has the time range of the previous segment.
class TelemetryLog : Pinned {
 public:
  explicit TelemetryLog(FrameFile file) : file_(file), reader_(file) {}

  // Reads only the last segment. The log is known to reach `known.end`.
  [[nodiscard]] Outcome<> open(Span known);
  [[nodiscard]] Span span() const { return {begin_, end_}; }
  // The journal's readings before this position are here, or pending.
  [[nodiscard]] std::uint64_t source() const { return source_; }
  void skip_to(std::uint64_t position) { source_ = std::max(source_, position); }

  // Ignores a frame that was already added.
  [[nodiscard]] Outcome<> add(const Frame& journal_frame, Duration segment_time_max);
  [[nodiscard]] bool has_pending() const { return !pending_.empty(); }
  // The journal position of the first reading that is pending.
  [[nodiscard]] std::uint64_t pending_from() const { return pending_from_; }
  [[nodiscard]] Outcome<> write_pending();

  [[nodiscard]] Outcome<> answer(const query::Telemetry& query, StoreReply& reply);

  // Where the log would begin after dropping what exceeds these age and size limits. It checks a bounded number of
  // segments.
  [[nodiscard]] Outcome<std::uint64_t> find_retained_begin(StoredTime oldest, std::uint64_t bytes_max);
  // The manifest on disk must have the new beginning first.
  [[nodiscard]] Outcome<> release_before(std::uint64_t position);

 private:
  // Nothing if the frame header that records it is damaged.
  [[nodiscard]] Outcome<std::optional<Period>> period_of_segment(std::uint64_t start);
  [[nodiscard]] Outcome<> read_last_segment(std::uint64_t start);

  FrameFile file_;
  FrameReader reader_;
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
  std::uint64_t source_ = 0;
  Period in_segment_;  // The one that the last frame is in.
  Period in_last_segment_;
  std::vector<std::uint8_t> pending_;
  std::uint64_t pending_from_ = 0;
  Period pending_period_;
  bool pending_ends_segment_ = false;
  std::vector<std::uint8_t> frame_;
};

}  // namespace ternmq::storage
