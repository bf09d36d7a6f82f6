// 64-bit numbers in seven bits to a byte, the lowest first. The top bit says that another byte follows.
#pragma once
#include "base/buffer.hpp"

namespace ternmq::varint {

inline constexpr std::size_t bytes_max = 10;

// Returns its end.
inline std::uint8_t* write(std::uint8_t* at, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) {
    *at++ = static_cast<std::uint8_t>(number | 0x80);
  }
  *at++ = static_cast<std::uint8_t>(number);
  return at;
}

template <typename... Numbers>
void append(Buffer& out, Numbers... numbers) {
  constexpr std::size_t room = sizeof...(numbers) * bytes_max;
  std::uint8_t* const start = out.extend(room);
  std::uint8_t* at = start;
  ((at = write(at, numbers)), ...);
  out.drop_back(room - static_cast<std::size_t>(at - start));
}

// The difference in zigzag encoding: the sign is in the lowest bit, so a small negative step is a small number too.
constexpr std::uint64_t step_between(std::uint64_t from, std::uint64_t to) {
  return (to - from) << 1 ^ -((to - from) >> 63);
}
constexpr std::uint64_t after_step(std::uint64_t from, std::uint64_t step) { return from + (step >> 1 ^ -(step & 1)); }

// After a failure it is empty, and gives zeros.
class Reader {
 public:
  explicit Reader(Bytes bytes = {}) : rest_(bytes) {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }
  [[nodiscard]] std::size_t size() const { return rest_.size(); }
  [[nodiscard]] bool has_failed() const { return has_failed_; }

  std::uint64_t next() {
    std::uint64_t number = 0;
    for (std::size_t index = 0; index < rest_.size() && index < bytes_max; ++index) {
      number |= std::uint64_t{rest_[index] & 0x7FU} << (7 * index);
      if (rest_[index] < 0x80) {
        rest_ = rest_.subspan(index + 1);
        return number;
      }
    }
    fail();
    return 0;
  }

  Bytes take(std::uint64_t size) {
    if (size > rest_.size()) {
      fail();
      return {};
    }
    const Bytes taken = rest_.first(static_cast<std::size_t>(size));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

 private:
  void fail() {
    rest_ = {};
    has_failed_ = true;
  }

  Bytes rest_;
  bool has_failed_ = false;
};

}  // namespace ternmq::varint
