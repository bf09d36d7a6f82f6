// The units of storage, and range checks for numbers that are read from disk.
// tests/proofs reads this file too, so it keeps to the C++ that CBMC knows.
#pragma once
#include <cstddef>
#include <cstdint>

namespace ternmq {
namespace storage {

// Every offset and size is a multiple of this. Buffers need no alignment.
constexpr std::size_t block_bytes = 4U << 10;
// Files are allocated and freed in segments of this size.
constexpr std::size_t segment_bytes = 4U << 20;

constexpr std::size_t frame_bytes_max = 512U << 10;
constexpr std::size_t frame_head_bytes = 128;

constexpr std::uint64_t round_up(std::uint64_t number, std::uint64_t unit) { return (number + unit - 1) / unit * unit; }

constexpr std::size_t frame_size(std::size_t body_bytes) {
  return round_up(frame_head_bytes + body_bytes, block_bytes);
}

// Whether a log can have this position.
constexpr bool is_possible_position(std::uint64_t position) {
  return position % block_bytes == 0 && position >> 56 == 0;
}

// Whether a frame at this position can have these sizes, and be followed at `next`.
constexpr bool is_possible_frame(std::uint64_t position, std::uint64_t next, std::uint32_t state_size,
                                 std::uint32_t readings_size) {
  const std::size_t body_bytes = static_cast<std::size_t>(state_size) + readings_size;
  return frame_head_bytes + body_bytes <= frame_bytes_max && next > position &&
         next - position >= frame_size(body_bytes) && next - position <= segment_bytes && next % block_bytes == 0;
}

// Whether a run of a file's segments lies in a disk's extents, and its offsets in the file cannot wrap.
constexpr bool is_possible_run(std::uint64_t segment, std::uint32_t extent, std::uint32_t count,
                               std::uint64_t extents) {
  return segment >> 38 == 0 && static_cast<std::uint64_t>(extent) + count <= extents;
}

}  // namespace storage
}  // namespace ternmq
