// Reads fields of firmware tables and device registers.
#pragma once
#include <cstdint>

#include "unikernel/sys/processor.hpp"

namespace ternmq::kernel {

constexpr bool has_bit(std::uint64_t word, unsigned bit) { return (word >> bit & 1) != 0; }
constexpr std::uint64_t bits_of(std::uint64_t word, unsigned first, unsigned count) {
  return word >> first & ((std::uint64_t{1} << count) - 1);
}

// An unaligned read: the fields of firmware tables need not be aligned.
template <typename T>
T peek(std::uintptr_t address) {
  T value;
  __builtin_memcpy(static_cast<void*>(&value), processor::at_address<const char>(address), sizeof(T));
  return value;
}

using processor::device_word;

}  // namespace ternmq::kernel
