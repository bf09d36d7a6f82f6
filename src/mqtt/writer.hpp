// Writes MQTT's primitive types into space that the caller has already sized.
#pragma once
#include <cstdint>
#include <string_view>

#include "base/buffer.hpp"
#include "mqtt/types.hpp"

namespace ternmq::mqtt {

class Writer {
 public:
  Writer(Buffer& out, std::size_t size) : at_(out.extend(size)) {}

  // Makes room for a whole packet, and writes its fixed header.
  static Writer packet(Buffer& out, PacketType type, unsigned flags, std::size_t body_size) {
    Writer writer(out, packet_size(body_size));
    writer.u8(static_cast<unsigned>(type) << 4 | flags).varint(body_size);
    return writer;
  }

  template <typename Number>
  Writer& u8(Number value) {
    *at_++ = static_cast<std::uint8_t>(value);
    return *this;
  }

  template <typename Number>
  Writer& u16(Number value) {
    return u8(static_cast<unsigned>(value) >> 8).u8(value);
  }

  Writer& u32(std::uint32_t value) { return u16(value >> 16).u16(value); }

  Writer& varint(std::size_t value) {
    at_ = put_varint(at_, value);
    return *this;
  }

  Writer& bytes(Bytes more) {
    at_ = copy_bytes(at_, more);
    return *this;
  }

  Writer& text(std::string_view more) { return u16(more.size()).bytes(to_bytes(more)); }

 private:
  std::uint8_t* at_;
};

}  // namespace ternmq::mqtt
