// Writes and reads plain structures field by field: numbers little-endian, runs of bytes after a 32-bit length.
#pragma once
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "base/bytes.hpp"

// A structure lists its fields with `static auto fields(auto& it) { return std::tie(it.a, it.b); }`.
namespace ternmq::fields {

static_assert(std::endian::native == std::endian::little);

template <typename T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

// All that follows the other fields. It has no length, so it takes no room while it is empty.
struct Rest {
  Bytes bytes;
};

template <typename T>
std::size_t size_of(const T& value) {
  if constexpr (Number<T>) {
    return sizeof(T);
  } else if constexpr (std::is_same_v<T, Bytes> || std::is_same_v<T, std::string_view>) {
    return sizeof(std::uint32_t) + value.size();
  } else if constexpr (std::is_same_v<T, Rest>) {
    return value.bytes.size();
  } else {
    return std::apply([](const auto&... each) { return (std::size_t{0} + ... + size_of(each)); }, T::fields(value));
  }
}

// There must be room for `size_of(value)` bytes. Returns their end.
template <typename T>
std::uint8_t* write(std::uint8_t* at, const T& value) {
  if constexpr (Number<T>) {
    std::memcpy(at, &value, sizeof(T));
    return at + sizeof(T);
  } else if constexpr (std::is_same_v<T, Bytes>) {
    return copy_bytes(write(at, static_cast<std::uint32_t>(value.size())), value);
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    return write(at, to_bytes(value));
  } else if constexpr (std::is_same_v<T, Rest>) {
    return copy_bytes(at, value.bytes);
  } else {
    std::apply([&](const auto&... each) { ((at = write(at, each)), ...); }, T::fields(value));
    return at;
  }
}

// Takes the value from the front of `in`, which text and bytes then borrow. An enumeration may get any number.
template <typename T>
[[nodiscard]] bool read(Bytes& in, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    std::uint8_t number = 0;
    const bool is_there = read(in, number);
    value = number == 1;
    return is_there && number <= 1;
  } else if constexpr (Number<T>) {
    if (in.size() < sizeof(T)) {
      return false;
    }
    std::memcpy(&value, in.data(), sizeof(T));
    in = in.subspan(sizeof(T));
    return true;
  } else if constexpr (std::is_same_v<T, Bytes>) {
    std::uint32_t size = 0;
    if (!read(in, size) || in.size() < size) {
      return false;
    }
    value = in.first(size);
    in = in.subspan(size);
    return true;
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    Bytes bytes;
    const bool is_there = read(in, bytes);
    value = to_text(bytes);
    return is_there;
  } else if constexpr (std::is_same_v<T, Rest>) {
    value.bytes = in;
    in = {};
    return true;
  } else {
    return std::apply([&](auto&... each) { return (read(in, each) && ...); }, T::fields(value));
  }
}

}  // namespace ternmq::fields
