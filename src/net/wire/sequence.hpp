// TCP's sequence numbers, which wrap.
#pragma once
#include <compare>
#include <cstdint>

#include "net/wire/sequence_arithmetic.hpp"

namespace ternmq::net {

// The order holds only between numbers under 2 GiB apart, so check a peer's number with `is_within` first.
struct Seq {
  std::uint32_t value = 0;

  bool operator==(const Seq&) const = default;
  std::strong_ordering operator<=>(const Seq& other) const { return lead_of(value, other.value) <=> 0; }
  Seq operator+(std::size_t count) const { return {value + static_cast<std::uint32_t>(count)}; }
  Seq operator-(std::size_t count) const { return {value - static_cast<std::uint32_t>(count)}; }
  std::uint32_t operator-(Seq earlier) const { return value - earlier.value; }

  // Both ends count.
  [[nodiscard]] bool is_within(Seq first, Seq last) const { return lies_within(value, first.value, last.value); }
};

struct SeqRange {
  Seq begin;
  Seq end;

  bool operator==(const SeqRange&) const = default;
  [[nodiscard]] std::uint32_t size() const { return end - begin; }
  [[nodiscard]] bool empty() const { return begin == end; }
  [[nodiscard]] bool contains(SeqRange inner) const {
    return range_lies_within(inner.begin.value, inner.end.value, begin.value, end.value);
  }
};

}  // namespace ternmq::net
