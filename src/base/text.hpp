// Small operations on text that the standard library lacks.
#pragma once
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "base/time.hpp"

namespace ternmq {

std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

// Makes untrusted text safe for a log line or an error: in quotes, escaped, and cut if long.
std::string quote(std::string_view text);

// As in 2026-03-01T12:00:00.000250Z.
std::string to_iso_time(StoredTime time);
std::string to_iso_second(std::int64_t epoch_s);
// As in "1.5 GiB".
std::string to_size_text(std::uint64_t bytes);

// Two lower-case digits for each byte.
std::string to_hex(Bytes bytes);
// False unless the digits fill `out` exactly.
[[nodiscard]] bool parse_hex(std::string_view digits, MutableBytes out);
constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
std::string to_lower(std::string_view text);

// Valid UTF-8 without control characters or Unicode non-characters.
[[nodiscard]] bool is_clean_utf8(std::string_view text);

// The whole text must be the number.
template <typename Number>
[[nodiscard]] std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number value{};
  const char* const begin = std::to_address(text.begin());
  const auto [end, error] = std::from_chars(begin, begin + text.size(), value, base);
  return error == std::errc{} && end == begin + text.size() ? std::optional{value} : std::nullopt;
}

}  // namespace ternmq
