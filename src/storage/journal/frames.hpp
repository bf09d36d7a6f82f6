// The checksummed units in which the journal and the telemetry log are written.
#pragma once
#include <optional>
#include <tuple>
#include <vector>

#include "base/time.hpp"
#include "storage/volume/volume.hpp"

namespace ternmq::storage {

inline constexpr std::size_t frame_body_bytes_max = frame_bytes_max - frame_head_bytes;

// The time range of some readings.
struct Period {
  StoredTime first = UINT64_MAX;
  StoredTime last = 0;

  void add(Period other) { *this = {std::min(first, other.first), std::max(last, other.last)}; }
  static auto fields(auto& it) { return std::tie(it.first, it.last); }
};

struct FrameHead {
  std::uint64_t position = 0;
  std::uint64_t next = 0;  // Where the following frame starts.
  std::uint32_t state_size = 0;
  std::uint32_t readings_size = 0;
  std::uint32_t body_crc = 0;

  // Only the telemetry log uses these.
  std::uint64_t source = 0;  // The journal's readings before this position are in the log, as of this frame.
  Period in_segment;         // Up to and including this frame.
  Period in_last_segment;

  static auto fields(auto& it) {
    return std::tie(it.position, it.next, it.state_size, it.readings_size, it.body_crc, it.source, it.in_segment,
                    it.in_last_segment);
  }
};

struct Frame {
  FrameHead head;
  Bytes state;
  Bytes readings;
};

// A file of frames. The salt is random and unknown to clients, so no payload or stale data can pass for a frame.
struct FrameFile {
  Volume& volume;
  FileName name;
  std::uint64_t salt;

  [[nodiscard]] static std::size_t size_of(std::size_t body_bytes) { return frame_size(body_bytes); }

  // Fills in the head's sizes and checksum.
  void encode(const Frame& frame, std::vector<std::uint8_t>& out) const;
  [[nodiscard]] std::optional<FrameHead> decode_head(Bytes block, std::uint64_t position) const;
  [[nodiscard]] Outcome<std::optional<FrameHead>> read_head(std::uint64_t position) const;
};

// Reads ahead, but never past the given `end`, so it never caches data that can still change.
class FrameReader {
 public:
  explicit FrameReader(FrameFile file) : file_(file) {}

  // The first valid frame from `position` on. Its bytes last until the next call.
  [[nodiscard]] Outcome<std::optional<Frame>> find(std::uint64_t position, std::uint64_t end);
  void forget() { held_ = {}; }

 private:
  [[nodiscard]] Outcome<Bytes> view(std::uint64_t position, std::size_t size, std::uint64_t end);

  FrameFile file_;
  std::vector<std::uint8_t> buffer_;
  Span held_;
};

}  // namespace ternmq::storage
