#include "broker/transport/websocket_length.hpp"
#include "proofs/proof.hpp"

using namespace ternmq::broker::websocket_length;

void prove_a_length_fills_its_room_and_reads_back() {
  const std::uint64_t length = any_u64();
  const std::size_t size = size_for(length);
  std::uint8_t* const room = any_bytes(size);
  CLAIM(put(room, length) == room + size);
  CLAIM(room[0] < 0x80 && size_told_by(room[0]) == size && get(room) == length);
}

// RFC 6455, 5.2: the shortest form must be used.
void prove_no_form_is_shorter_than_ours() {
  const std::uint8_t first_byte = any_u8();
  const std::size_t size = size_told_by(first_byte);
  CLAIM(size == 1 || size == 3 || size == 9);
  std::uint8_t* const bytes = any_bytes(size);
  bytes[0] = first_byte;
  CLAIM(size_for(get(bytes)) <= size);
}
