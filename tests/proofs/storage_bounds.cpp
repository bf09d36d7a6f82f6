#include "proofs/proof.hpp"
#include "storage/volume/bounds.hpp"

using namespace ternmq::storage;

// For any position, since a damaged manifest can name one.
void prove_a_frame_fits_the_reader_and_leads_forward() {
  const std::uint64_t position = any_u64();
  const std::uint64_t next = any_u64();
  const std::uint32_t state_size = any_u32();
  const std::uint32_t readings_size = any_u32();
  GIVEN(is_possible_frame(position, next, state_size, readings_size));
  const std::size_t size = frame_size(static_cast<std::size_t>(state_size) + readings_size);
  CLAIM(frame_head_bytes + state_size + readings_size <= size && size <= frame_bytes_max && size % block_bytes == 0);
  CLAIM(next > position && next - position >= size && next - position <= segment_bytes);
}

void prove_every_frame_that_is_written_is_possible() {
  const std::uint64_t position = (any_u64() >> 16) * block_bytes;
  const std::uint32_t state_size = any_u32();
  const std::uint32_t readings_size = any_u32();
  const std::size_t body_bytes = static_cast<std::size_t>(state_size) + readings_size;
  GIVEN(body_bytes <= frame_bytes_max - frame_head_bytes);
  CLAIM(is_possible_frame(position, position + frame_size(body_bytes), state_size, readings_size));
}

void prove_a_run_stays_in_its_partition() {
  const std::uint64_t room_bytes = any_u64();
  const std::uint64_t segment = any_u64();
  const std::uint32_t extent = any_u32();
  const std::uint32_t count = any_u32();
  GIVEN(is_possible_run(segment, extent, count, room_bytes / segment_bytes));
  CLAIM(extent * segment_bytes + count * segment_bytes <= room_bytes);
  CLAIM((segment + count) * segment_bytes / segment_bytes == segment + count && segment + count >= segment);
}
