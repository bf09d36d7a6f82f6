// What a proof is made of. CBMC tries each function named prove_... with every value that any_... can give.
#pragma once
#include <cstddef>
#include <cstdint>

std::uint64_t nondet_number();

// CBMC has these built in, and clang-tidy has not.
#ifdef __clang__
// NOLINTBEGIN(readability-identifier-naming)
void __CPROVER_assume(bool holds);
void __CPROVER_assert(bool holds, const char* text);
// NOLINTEND(readability-identifier-naming)
#endif

inline std::uint64_t any_u64() { return nondet_number(); }
inline std::uint32_t any_u32() { return static_cast<std::uint32_t>(nondet_number()); }
inline std::uint8_t any_u8() { return static_cast<std::uint8_t>(nondet_number()); }

// A run of any bytes, with exactly this size, so that a read past its end fails the proof.
inline std::uint8_t* any_bytes(std::size_t size) {
  std::uint8_t* const bytes = new std::uint8_t[size];
  for (std::size_t at = 0; at < size; ++at) {
    bytes[at] = any_u8();
  }
  return bytes;
}

#define GIVEN(condition) __CPROVER_assume(condition)
#ifdef TERNMQ_DOUBT_ALL
#define CLAIM(condition) __CPROVER_assert(false, #condition)
#else
#define CLAIM(condition) __CPROVER_assert(condition, #condition)
#endif
