#include "base/block_sizes.hpp"
#include "proofs/proof.hpp"

using namespace ternmq::block_sizes;

void prove_a_size_gets_the_smallest_block_that_holds_it() {
  const std::size_t size = any_u64();
  GIVEN(size <= largest);
  const std::size_t index = class_of(size);
  CLAIM(index < classes && size_of(index) >= size);
  CLAIM(index == 0 || size_of(index - 1) < size);
}

// A buffer gives its block back by its capacity, and not by the size that it asked for.
void prove_a_block_returns_to_its_class() {
  const std::size_t index = any_u64();
  GIVEN(index < classes);
  CLAIM(size_of(index) <= largest && class_of(size_of(index)) == index);
}
