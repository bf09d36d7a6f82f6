// Builds a line of text without a heap. What does not fit is cut off.
#pragma once
#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <string_view>

namespace ternmq::kernel {

struct Hex {
  std::uint64_t value;
};

class Line {
 public:
  Line& operator<<(std::string_view text) {
    size_ += text.copy(text_.data() + size_, text_.size() - size_);
    return *this;
  }
  Line& operator<<(std::uint64_t number) { return add_number(number, 10); }
  Line& operator<<(Hex number) { return (*this << "0x").add_number(number.value, 16); }

  operator std::string_view() const { return {text_.data(), size_}; }

 private:
  Line& add_number(std::uint64_t number, int base) {
    std::array<char, 20> digits{};
    return *this << std::string_view(digits.begin(), std::to_chars(digits.begin(), digits.end(), number, base).ptr);
  }

  std::array<char, 240> text_{};
  std::size_t size_ = 0;
};

}  // namespace ternmq::kernel
