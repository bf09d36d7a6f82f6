#include "mqtt/lengths.hpp"
#include "proofs/proof.hpp"

using namespace ternmq::mqtt;

void prove_a_varint_fills_its_room_and_reads_back() {
  const std::size_t value = any_u64();
  GIVEN(value <= varint_max);
  const std::size_t size = varint_size(value);
  std::uint8_t* const room = any_bytes(size);
  CLAIM(put_varint(room, value) == room + size);
  const Varint read = get_varint(room, size, 0);
  CLAIM(read.value == value && read.end == size);
  CLAIM(!is_padded_varint(room, 0, size));
}

void prove_any_bytes_give_a_varint_in_bounds_or_none() {
  const std::size_t available = any_u64();
  GIVEN(available <= 8);
  const std::uint8_t* const bytes = any_bytes(available);
  const Varint read = get_varint(bytes, available, 0);
  CLAIM(read.end <= available && read.end <= 4 && read.value <= varint_max);
  if (read.end != 0) {
    CLAIM(is_padded_varint(bytes, 0, read.end) == (read.end != varint_size(read.value)));
  } else if (available != 0) {
    const std::size_t at = any_u64();
    GIVEN(at < available && at < 4);
    CLAIM(bytes[at] >= 0x80);
  }
}

void prove_a_packet_measures_as_it_was_written() {
  const std::size_t body_size = any_u64();
  GIVEN(body_size <= varint_max);
  const std::size_t header_size = 1 + varint_size(body_size);
  std::uint8_t* const header = any_bytes(header_size);
  put_varint(header + 1, body_size);
  // The body is never read, however much of it has come.
  const std::size_t available = any_u64();
  const Varint length = get_varint(header, available, 1);
  if (available < header_size) {
    CLAIM(length.end == 0);
  } else {
    CLAIM(length.end == header_size && length.value == body_size && !is_padded_varint(header, 1, length.end));
    CLAIM(length.end + length.value == packet_size(body_size));
  }
}
