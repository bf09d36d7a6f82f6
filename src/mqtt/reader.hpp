// The one checked cursor through which packets are read.
#pragma once
#include <cstdint>
#include <string_view>

#include "base/bytes.hpp"
#include "base/text.hpp"
#include "mqtt/violation.hpp"

namespace ternmq::mqtt {

// The first failure sticks and empties the reader. Later reads give zeros, so a parser checks once, at its end.
class Reader {
 public:
  explicit Reader(Bytes bytes) : rest_(bytes) {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }
  [[nodiscard]] Bytes peek() const { return rest_; }
  [[nodiscard]] const Violation* failure() const { return failure_; }

  void fail(const Violation& violation) {
    failure_ = failure_ != nullptr ? failure_ : &violation;
    rest_ = {};
  }

  void require(bool holds, const Violation& violation) {
    if (!holds) [[unlikely]] {
      fail(violation);
    }
  }

  void fail_if(const Violation* violation) {
    if (violation != nullptr) {
      fail(*violation);
    }
  }

  Bytes take(std::size_t count) {
    if (count > rest_.size()) [[unlikely]] {
      fail(violation::truncated);
      return {};
    }
    const Bytes taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  Bytes rest() { return take(rest_.size()); }

  std::uint8_t u8() {
    const Bytes bytes = take(1);
    return bytes.empty() ? 0 : bytes[0];
  }

  std::uint16_t u16() {
    const Bytes bytes = take(2);
    return bytes.empty() ? 0 : static_cast<std::uint16_t>(bytes[0] << 8 | bytes[1]);
  }

  std::uint32_t u32() {
    const std::uint32_t high = u16();
    return high << 16 | u16();
  }

  std::uint32_t varint() {
    const Varint number = get_varint(rest_.data(), rest_.size(), 0);
    require(number.end != 0 || rest_.size() >= varint_bytes_max, violation::truncated);
    // v5 [MQTT-1.5.5-1]
    require(number.end != 0 && !is_padded_varint(rest_.data(), 0, number.end), violation::bad_varint);
    take(number.end);
    return static_cast<std::uint32_t>(number.value);
  }

  Bytes binary() { return take(u16()); }

  std::string_view text() {
    const std::string_view text = to_text(binary());
    require(is_clean_utf8(text), violation::bad_text);
    return text;
  }

  PacketId packet_id() {
    const std::uint16_t id = u16();
    require(id != 0, violation::zero_packet_id);
    return PacketId{id};
  }

  template <typename T>
  [[nodiscard]] Parsed<T> finish(T value) {
    require(empty(), violation::trailing_bytes);
    if (failure_ != nullptr) [[unlikely]] {
      return std::unexpected(failure_);
    }
    return value;
  }

 private:
  Bytes rest_;
  const Violation* failure_ = nullptr;
};

}  // namespace ternmq::mqtt
