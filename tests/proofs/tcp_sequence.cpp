// The reference is a stream's true positions, which have 64 bits and do not wrap.
#include "net/wire/sequence_arithmetic.hpp"
#include "proofs/proof.hpp"

using namespace ternmq::net;

constexpr std::uint64_t half_circle = 0x80000000U;

std::uint32_t on_wire(std::uint64_t position) { return static_cast<std::uint32_t>(position); }

// Any position from this one on that the wire can tell from the others.
std::uint64_t any_from(std::uint64_t position) { return position + any_u32(); }

void prove_order_holds_within_half_the_circle() {
  const std::uint64_t earlier = any_u32();
  const std::uint64_t later = any_from(earlier);
  GIVEN(later - earlier < half_circle);
  CLAIM((lead_of(on_wire(later), on_wire(earlier)) > 0) == (later > earlier));
  CLAIM((lead_of(on_wire(earlier), on_wire(later)) < 0) == (later > earlier));
}

void prove_a_window_holds_exactly_its_numbers() {
  const std::uint64_t first = any_u32();
  const std::uint64_t last = any_from(first);
  const std::uint64_t number = any_from(first);
  CLAIM(lies_within(on_wire(number), on_wire(first), on_wire(last)) == (number <= last));
}

void prove_a_window_holds_exactly_its_ranges() {
  const std::uint64_t first = any_u32();
  const std::uint64_t last = any_from(first);
  const std::uint64_t begin = any_from(first);
  const std::uint64_t end = any_from(begin);
  CLAIM(range_lies_within(on_wire(begin), on_wire(end), on_wire(first), on_wire(last)) == (end <= last));
}
