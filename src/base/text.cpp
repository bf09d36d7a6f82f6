#include "base/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace ternmq {
namespace {

constexpr bool is_printable_ascii(char c) { return c >= ' ' && c <= '~'; }

// The size of the first character, or 0 if it is invalid UTF-8, a control character or a non-character.
std::size_t clean_character_size(std::string_view text) {
  if (is_printable_ascii(text.front())) {
    return 1;
  }
  const auto lead = static_cast<std::uint8_t>(text.front());
  if (lead < 0xC2 || lead > 0xF4) {
    return 0;
  }
  const std::size_t size = 2U + (lead >= 0xE0 ? 1 : 0) + (lead >= 0xF0 ? 1 : 0);
  if (text.size() < size) {
    return 0;
  }
  std::uint32_t point = lead & (0x7FU >> size);
  for (const char c : text.substr(1, size - 1)) {
    if ((c & 0xC0) != 0x80) {
      return 0;
    }
    point = point << 6 | (c & 0x3F);
  }
  // Below these a form is overlong, or for two bytes a C1 control.
  constexpr std::array<std::uint32_t, 3> lowest{0xA0, 0x800, 0x10000};
  const bool surrogate = point >= 0xD800 && point <= 0xDFFF;
  const bool non_character = (point >= 0xFDD0 && point <= 0xFDEF) || (point & 0xFFFE) == 0xFFFE;
  return point < lowest[size - 2] || point > 0x10FFFF || surrogate || non_character ? 0 : size;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blanks);
  return first == std::string_view::npos ? text.substr(text.size())
                                         : text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

bool parse_hex(std::string_view digits, MutableBytes out) {
  if (digits.size() != 2 * out.size()) {
    return false;
  }
  for (std::size_t i = 0; i < out.size(); ++i) {
    const auto byte = parse_number<std::uint8_t>(digits.substr(2 * i, 2), 16);
    if (!byte) {
      return false;
    }
    out[i] = *byte;
  }
  return true;
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    c = to_lower(c);
  }
  return lower;
}

std::string quote(std::string_view text) {
  constexpr std::size_t shown_bytes_max = 256;
  std::string quoted = "\"";
  while (!text.empty() && quoted.size() < shown_bytes_max) {
    const std::size_t size = clean_character_size(text);
    if (size == 0) {
      quoted += fmt::format("\\x{:02x}", static_cast<std::uint8_t>(text.front()));
      text.remove_prefix(1);
      continue;
    }
    if (text.front() == '"' || text.front() == '\\') {
      quoted += '\\';
    }
    quoted += text.substr(0, size);
    text.remove_prefix(size);
  }
  return quoted + (text.empty() ? "\"" : "\"...");
}

std::string to_iso_time(StoredTime time) {
  using namespace std::chrono;
  constexpr StoredTime day_us = std::uint64_t{86'400} * 1'000'000;
  const year_month_day date{sys_days{days{static_cast<int>(time / day_us)}}};
  const std::uint64_t second = time % day_us / 1'000'000;
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), second / 3600,
                     second / 60 % 60, second % 60, time % 1'000'000);
}

std::string to_iso_second(std::int64_t epoch_s) {
  const std::string exact = to_iso_time(static_cast<StoredTime>(epoch_s) * 1'000'000);
  return exact.substr(0, exact.find('.')) + 'Z';
}

std::string to_size_text(std::uint64_t bytes) {
  constexpr std::string_view prefixes = "KMGTP";
  if (bytes < kib) {
    return fmt::format("{} bytes", bytes);
  }
  std::size_t prefix = 0;
  for (; bytes >= mib && prefix + 1 < prefixes.size(); ++prefix) {
    bytes /= kib;
  }
  return fmt::format("{}.{} {}iB", bytes / kib, bytes % kib * 10 / kib, prefixes[prefix]);
}

std::string to_hex(Bytes bytes) {
  std::string text;
  for (const std::uint8_t byte : bytes) {
    text += fmt::format("{:02x}", byte);
  }
  return text;
}

bool is_clean_utf8(std::string_view text) {
  while (!text.empty()) {
    const std::size_t size = is_printable_ascii(text.front()) ? 1 : clean_character_size(text);
    if (size == 0) {
      return false;
    }
    text.remove_prefix(size);
  }
  return true;
}

}  // namespace ternmq
