// The internet checksum of RFC 1071.
#pragma once
#include <cstdint>

#include "base/bytes.hpp"

namespace ternmq::net {

class Checksum {
 public:
  // Pieces may have any length and alignment.
  Checksum& add(Bytes bytes);
  // As if the number's bytes stood at an even offset.
  Checksum& add_number(std::uint32_t number) {
    total_ += number;
    return *this;
  }

  [[nodiscard]] std::uint16_t sum() const;
  // What goes into a header. It is zero over bytes that hold their own right checksum.
  [[nodiscard]] std::uint16_t finish() const { return static_cast<std::uint16_t>(~sum()); }

 private:
  std::uint64_t total_ = 0;
  bool is_odd_ = false;
};

}  // namespace ternmq::net
