// The wire format of a TCP segment.
#pragma once
#include <array>
#include <optional>

#include "net/wire/sequence.hpp"
#include "net/wire/wire.hpp"

namespace ternmq::net {

inline constexpr std::size_t tcp_header_bytes = 20;
inline constexpr std::size_t tcp_header_bytes_max = 60;
inline constexpr std::size_t tcp_checksum_offset = 16;
inline constexpr std::size_t timestamps_option_bytes = 12;
inline constexpr std::uint8_t window_shift_max = 14;

namespace flag {
inline constexpr std::uint8_t fin = 0x01;
inline constexpr std::uint8_t syn = 0x02;
inline constexpr std::uint8_t rst = 0x04;
inline constexpr std::uint8_t psh = 0x08;
inline constexpr std::uint8_t ack = 0x10;
}  // namespace flag

struct Timestamps {
  std::uint32_t value = 0;
  std::uint32_t echo = 0;
};

// The options that only a SYN carries.
struct SynOptions {
  std::uint16_t mss = 0;  // Zero if there is none.
  std::optional<std::uint8_t> window_shift;
  bool permits_sack = false;
};

class SackBlocks {
 public:
  // A block that does not fit is left out.
  void add(SeqRange block) {
    if (count_ < blocks_.size()) {
      blocks_[count_++] = block;
    }
  }
  [[nodiscard]] std::span<const SeqRange> all() const { return {blocks_.data(), count_}; }

  void sort() {
    for (std::size_t i = 1; i < count_; ++i) {
      for (std::size_t j = i; j > 0 && blocks_[j].begin < blocks_[j - 1].begin; --j) {
        std::swap(blocks_[j], blocks_[j - 1]);
      }
    }
  }

 private:
  std::array<SeqRange, 4> blocks_{};
  std::uint8_t count_ = 0;
};

struct Segment {
  std::uint16_t from_port = 0;
  std::uint16_t to_port = 0;
  Seq seq;
  Seq ack;
  std::uint8_t flags = 0;
  std::uint16_t window = 0;
  SynOptions offer;
  std::optional<Timestamps> timestamps;
  SackBlocks sacks;
  Bytes payload;

  [[nodiscard]] bool has(std::uint8_t any_of) const { return (flags & any_of) != 0; }
  [[nodiscard]] Seq end() const { return seq + payload.size() + (has(flag::syn) ? 1 : 0) + (has(flag::fin) ? 1 : 0); }
};

[[nodiscard]] std::expected<Segment, Fault> parse_tcp(const IpPacket& packet, bool checksum_is_trusted);

// Writes it with a checksum of zero and as many SACK blocks as fit. Returns the header's size.
std::size_t write_tcp_header(std::uint8_t* start, const Segment& segment);

}  // namespace ternmq::net
