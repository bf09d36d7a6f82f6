#include "net/wire/tcp_wire.hpp"

#include <algorithm>

namespace ternmq::net {
namespace {

enum class Option : std::uint8_t {
  end = 0,
  padding = 1,
  mss = 2,
  window_shift = 3,
  permits_sack = 4,
  sack = 5,
  timestamps = 8,
};
constexpr std::size_t sack_block_bytes = 8;

// An option of the wrong size counts as an unknown one.
void read_option(Option option, Bytes value, Segment& segment) {
  if (option == Option::timestamps && value.size() == 8) {
    segment.timestamps = {load32(value, 0), load32(value, 4)};
  } else if (option == Option::sack && value.size() % sack_block_bytes == 0) {
    for (std::size_t at = 0; at < value.size(); at += sack_block_bytes) {
      segment.sacks.add({Seq{load32(value, at)}, Seq{load32(value, at + 4)}});
    }
  } else if (option == Option::mss && value.size() == 2) {
    segment.offer.mss = load16(value, 0);
  } else if (option == Option::window_shift && value.size() == 1) {
    segment.offer.window_shift = std::min(value[0], window_shift_max);
  } else if (option == Option::permits_sack && value.empty()) {
    segment.offer.permits_sack = true;
  }
}

bool read_options(Bytes rest, Segment& segment) {
  while (!rest.empty() && Option{rest[0]} != Option::end) {
    std::size_t size = 1;
    if (Option{rest[0]} != Option::padding) {
      size = rest.size() < 2 ? 0 : rest[1];
      if (size < 2 || size > rest.size()) {
        return false;
      }
      read_option(Option{rest[0]}, rest.subspan(2, size - 2), segment);
    }
    rest = rest.subspan(size);
  }
  return true;
}

// Pads in front, so that the value ends on a word.
std::uint8_t* begin_option(std::uint8_t* at, Option option, std::size_t value_bytes) {
  for (std::size_t size = value_bytes + 2; size % 4 != 0; ++size) {
    *at++ = std::to_underlying(Option::padding);
  }
  *at++ = std::to_underlying(option);
  *at++ = static_cast<std::uint8_t>(value_bytes + 2);
  return at;
}

std::uint8_t* write_options(std::uint8_t* at, const std::uint8_t* limit, const Segment& segment) {
  if (segment.offer.mss != 0) {
    at = put16(begin_option(at, Option::mss, 2), segment.offer.mss);
  }
  if (segment.offer.window_shift) {
    at = begin_option(at, Option::window_shift, 1);
    *at++ = *segment.offer.window_shift;
  }
  if (segment.offer.permits_sack) {
    at = begin_option(at, Option::permits_sack, 0);
  }
  if (segment.timestamps) {
    at = put32(put32(begin_option(at, Option::timestamps, 8), segment.timestamps->value), segment.timestamps->echo);
  }
  const std::size_t blocks = std::min(segment.sacks.all().size(), (limit - at - 4) / sack_block_bytes);
  if (blocks > 0) {
    at = begin_option(at, Option::sack, blocks * sack_block_bytes);
    for (const SeqRange block : segment.sacks.all().first(blocks)) {
      at = put32(put32(at, block.begin.value), block.end.value);
    }
  }
  return at;
}

}  // namespace

std::expected<Segment, Fault> parse_tcp(const IpPacket& packet, bool checksum_is_trusted) {
  const Bytes bytes = packet.payload;
  if (bytes.size() < tcp_header_bytes) {
    return std::unexpected(Fault::truncated);
  }
  if (!checksum_is_trusted && pseudo_header_sum(packet.header, bytes.size()).add(bytes).finish() != 0) {
    return std::unexpected(Fault::bad_checksum);
  }
  const std::size_t header_bytes = std::size_t{4} * (bytes[12] >> 4);
  Segment segment{.from_port = load16(bytes, 0),
                  .to_port = load16(bytes, 2),
                  .seq = Seq{load32(bytes, 4)},
                  .ack = Seq{load32(bytes, 8)},
                  .flags = bytes[13],
                  .window = load16(bytes, 14)};
  if (header_bytes < tcp_header_bytes || header_bytes > bytes.size() || segment.from_port == 0 ||
      segment.to_port == 0 || (segment.has(flag::syn) && segment.has(flag::fin | flag::rst)) ||
      !read_options(bytes.first(header_bytes).subspan(tcp_header_bytes), segment)) {
    return std::unexpected(Fault::bad_tcp_header);
  }
  segment.payload = bytes.subspan(header_bytes);
  return segment;
}

std::size_t write_tcp_header(std::uint8_t* start, const Segment& segment) {
  const std::size_t size = write_options(start + tcp_header_bytes, start + tcp_header_bytes_max, segment) - start;
  std::uint8_t* at = put16(put16(start, segment.from_port), segment.to_port);
  at = put32(put32(at, segment.seq.value), segment.ack.value);
  at = put16(put16(at, size / 4 << 12 | segment.flags), segment.window);
  put32(at, 0);
  return size;
}

}  // namespace ternmq::net
