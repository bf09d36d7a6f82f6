// The C library's memory functions, with AVX2 where the CPU has it.
#include "unikernel/sys/block_moves.hpp"

namespace {

using namespace ternmq::unikernel::blocks;

#ifdef __x86_64__
#define TERNMQ_WIDE [[gnu::target("avx2")]]
[[gnu::always_inline]] inline bool has_wide_vectors() { return __builtin_cpu_supports("avx2"); }
#else
#define TERNMQ_WIDE [[maybe_unused]]
constexpr bool has_wide_vectors() { return false; }
#endif

TERNMQ_WIDE void* move_wide(std::uint8_t* to, const std::uint8_t* from, std::size_t size) {
  move_long<32>(to, from, size);
  return to;
}

TERNMQ_WIDE void* fill_wide(std::uint8_t* to, std::uint8_t value, std::size_t size) {
  const Block<32>::Vector pattern = Block<32>::Vector{} + value;
  fill_long<32>(to, pattern, size);
  return to;
}

}  // namespace

extern "C" {

void* memmove(void* destination, const void* source, std::size_t size) noexcept {
  auto* const to = static_cast<std::uint8_t*>(destination);
  const auto* const from = static_cast<const std::uint8_t*>(source);
  if (size <= short_bytes_max) [[likely]] {
    move_short(to, from, size);
  } else if (has_wide_vectors()) {
    return move_wide(to, from, size);
  } else {
    move_long<16>(to, from, size);
  }
  return destination;
}

[[gnu::flatten]] void* memcpy(void* destination, const void* source, std::size_t size) noexcept {
  return memmove(destination, source, size);
}

void* memset(void* destination, int value, std::size_t size) noexcept {
  auto* const to = static_cast<std::uint8_t*>(destination);
  const auto byte = static_cast<std::uint8_t>(value);
  if (size <= short_bytes_max) [[likely]] {
    fill_short(to, byte, size);
  } else if (has_wide_vectors()) {
    return fill_wide(to, byte, size);
  } else {
    fill_long<16>(to, Block<16>::Vector{} + byte, size);
  }
  return destination;
}

int memcmp(const void* left, const void* right, std::size_t size) noexcept {
  return compare(static_cast<const std::uint8_t*>(left), static_cast<const std::uint8_t*>(right), size);
}
}
