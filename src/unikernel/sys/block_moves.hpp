// Copies, fills and compares memory in vectors. Ends are done by overlapping moves, so no size needs a byte loop.
#pragma once
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace ternmq::unikernel::blocks {

template <std::size_t Width>
struct Block {
  // NOLINTNEXTLINE(modernize-use-using): g++ drops these attributes from an alias that depends on Width.
  typedef std::uint8_t Vector __attribute__((vector_size(Width), aligned(1), may_alias));

  [[gnu::always_inline]] static Vector& at(std::uint8_t* place) { return *reinterpret_cast<Vector*>(place); }
  [[gnu::always_inline]] static const Vector& at(const std::uint8_t* place) {
    return *reinterpret_cast<const Vector*>(place);
  }
};

// For sizes from Count to 2 * Count blocks. All is read before anything is written, so `to` and `from` may overlap.
template <std::size_t Width, std::size_t Count = 1>
[[gnu::always_inline]] inline void move_ends(std::uint8_t* to, const std::uint8_t* from, std::size_t size) {
  using B = Block<Width>;
  const typename B::Vector head = B::at(from + (Count - 1) * Width);
  const typename B::Vector tail = B::at(from + size - Count * Width);
  if constexpr (Count > 1) {
    move_ends<Width, Count - 1>(to, from, size);
  }
  B::at(to + (Count - 1) * Width) = head;
  B::at(to + size - Count * Width) = tail;
}

inline constexpr std::size_t short_bytes_max = 64;

[[gnu::always_inline]] inline void move_short(std::uint8_t* to, const std::uint8_t* from, std::size_t size) {
  if (size > 32) {
    move_ends<16, 2>(to, from, size);
  } else if (size >= 8) {
    size >= 16 ? move_ends<16>(to, from, size) : move_ends<8>(to, from, size);
  } else if (size >= 2) {
    size >= 4 ? move_ends<4>(to, from, size) : move_ends<2>(to, from, size);
  } else if (size == 1) {
    *to = *from;
  }
}

// For more than `short_bytes_max`. The loops store on block boundaries.
template <std::size_t Width>
[[gnu::always_inline]] inline void move_long(std::uint8_t* to, const std::uint8_t* from, std::size_t size) {
  using B = Block<Width>;
  constexpr std::size_t stride = 4 * Width;
  if (size <= 2 * stride) {
    size <= stride ? move_ends<Width, 2>(to, from, size) : move_ends<Width, 4>(to, from, size);
    return;
  }
  const auto place = reinterpret_cast<std::uintptr_t>(to);
  const bool goes_forward = place - reinterpret_cast<std::uintptr_t>(from) >= size;
  // The block where the loop starts and the stride where it ends are read first and written last.
  const std::size_t near = goes_forward ? 0 : size - Width;
  const std::size_t far = goes_forward ? size - stride : 0;
  const typename B::Vector near0 = B::at(from + near);
  const typename B::Vector far0 = B::at(from + far);
  const typename B::Vector far1 = B::at(from + far + Width);
  const typename B::Vector far2 = B::at(from + far + 2 * Width);
  const typename B::Vector far3 = B::at(from + far + 3 * Width);
  if (goes_forward) {
    for (std::size_t at = Width - place % Width; at < far; at += stride) {
      move_ends<Width, 2>(to + at, from + at, stride);
    }
  } else {
    for (std::size_t end = size - (place + size) % Width; end > stride; end -= stride) {
      move_ends<Width, 2>(to + end - stride, from + end - stride, stride);
    }
  }
  B::at(to + far) = far0;
  B::at(to + far + Width) = far1;
  B::at(to + far + 2 * Width) = far2;
  B::at(to + far + 3 * Width) = far3;
  B::at(to + near) = near0;
}

// For sizes from Count to 2 * Count blocks.
template <std::size_t Width, std::size_t Count = 1>
[[gnu::always_inline]] inline void fill_ends(std::uint8_t* to, const typename Block<Width>::Vector& pattern,
                                             std::size_t size) {
  if constexpr (Count > 1) {
    fill_ends<Width, Count - 1>(to, pattern, size);
  }
  Block<Width>::at(to + (Count - 1) * Width) = pattern;
  Block<Width>::at(to + size - Count * Width) = pattern;
}

[[gnu::always_inline]] inline void fill_short(std::uint8_t* to, std::uint8_t value, std::size_t size) {
  if (size >= 16) {
    const Block<16>::Vector pattern = Block<16>::Vector{} + value;
    size > 32 ? fill_ends<16, 2>(to, pattern, size) : fill_ends<16>(to, pattern, size);
  } else if (size >= 4) {
    const auto pattern = std::bit_cast<Block<4>::Vector>(0x0101'0101U * value);
    size > 8 ? fill_ends<4, 2>(to, pattern, size) : fill_ends<4>(to, pattern, size);
  } else if (size != 0) {
    to[0] = to[size / 2] = to[size - 1] = value;
  }
}

// For more than `short_bytes_max`. The caller builds the pattern, since only it may be compiled for wide vectors.
template <std::size_t Width>
[[gnu::always_inline]] inline void fill_long(std::uint8_t* to, const typename Block<Width>::Vector& pattern,
                                             std::size_t size) {
  constexpr std::size_t stride = 4 * Width;
  if (size <= stride) {
    fill_ends<Width, 2>(to, pattern, size);
    return;
  }
  for (std::size_t at = Width - reinterpret_cast<std::uintptr_t>(to) % Width; at + stride < size; at += stride) {
    fill_ends<Width, 2>(to + at, pattern, stride);
  }
  Block<Width>::at(to) = pattern;
  fill_ends<Width, 2>(to + size - stride, pattern, stride);
}

// For at least one Word.
template <typename Word>
[[gnu::always_inline]] inline int compare_words(const std::uint8_t* left, const std::uint8_t* right, std::size_t size) {
  static_assert(std::endian::native == std::endian::little);
  const std::size_t last = size - sizeof(Word);
  for (std::size_t next = 0;; next += sizeof(Word)) {
    const std::size_t at = next < last ? next : last;
    Word first;
    Word second;
    __builtin_memcpy(&first, left + at, sizeof(Word));
    __builtin_memcpy(&second, right + at, sizeof(Word));
    if (first != second) {
      return std::byteswap(first) < std::byteswap(second) ? -1 : 1;
    }
    if (at == last) {
      return 0;
    }
  }
}

[[gnu::always_inline]] inline int compare(const std::uint8_t* left, const std::uint8_t* right, std::size_t size) {
  if (size >= 4) {
    return size >= 8 ? compare_words<std::uint64_t>(left, right, size)
                     : compare_words<std::uint32_t>(left, right, size);
  }
  return size == 0 ? 0 : compare_words<std::uint8_t>(left, right, size);
}

}  // namespace ternmq::unikernel::blocks
