#include "ctl/support/terminal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <stdexcept>
#include <system_error>

namespace ternmq::ctl {
namespace {

// A longer cell shifts the rest of its own row, and no other.
constexpr std::size_t column_width_max = 48;

bool is_terminal_control(std::uint32_t point) {
  return point < 0x20 || (point >= 0x7F && point < 0xA0) || point == 0x061C || point == 0x200E || point == 0x200F ||
         (point >= 0x2028 && point <= 0x202E) || (point >= 0x2066 && point <= 0x2069);
}

std::size_t width_of(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; }));
}

// Whether the cell is a number, with or without a unit.
bool is_amount(std::string_view cell) {
  const std::size_t end = cell.find_first_not_of("0123456789,.-");
  return end == std::string_view::npos || (end != 0 && (cell.ends_with("iB") || cell.ends_with(" bytes")));
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto lead = static_cast<std::uint8_t>(text.front());
    const int ones = std::countl_one(lead);
    const std::string_view character = text.substr(0, static_cast<std::size_t>(std::max(ones, 1)));
    std::uint32_t point = lead & (0x7FU >> ones);
    for (const char c : character.substr(1)) {
      point = point << 6 | (c & 0x3F);
    }
    if (!is_terminal_control(point)) {
      shown += character;
    } else {
      shown += point < 0x80 ? fmt::format("\\x{:02x}", point) : fmt::format("\\u{:04x}", point);
    }
    text.remove_prefix(character.size());
  }
  return shown;
}

std::string with_commas(std::uint64_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t end = digits.size(); end > 3; end -= 3) {
    digits.insert(end - 3, 1, ',');
  }
  return digits;
}

void flush_output() {
  if (std::fflush(stdout) != 0) {
    throw std::runtime_error("cannot write the output: " + std::generic_category().message(errno));
  }
}

Table::Table(Row titles) : has_titles_(!titles.empty()) {
  if (has_titles_) {
    rows_.push_back(std::move(titles));
  }
}

void Table::add(Row cells) {
  for (std::string& cell : cells) {
    cell = cell.empty() ? "-" : printable(cell);
  }
  rows_.push_back(std::move(cells));
}

std::string Table::str() const {
  struct Column {
    std::size_t width = 0;
    bool has_amounts = true;
  };
  std::vector<Column> columns;
  for (const Row& row : rows_) {
    columns.resize(std::max(columns.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      columns[i].width = std::max(columns[i].width, std::min(width_of(row[i]), column_width_max));
      columns[i].has_amounts &= (has_titles_ && &row == &rows_.front()) || is_amount(row[i]);
    }
  }
  std::string text;
  for (const Row& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const auto [width, has_amounts] = columns[i];
      const std::size_t padding = width - std::min(width, width_of(row[i]));
      const bool is_right = has_amounts && i != 0;
      text.append(is_right ? padding : 0, ' ').append(row[i]);
      text.append(i + 1 == row.size() ? "\n" : std::string((is_right ? 0 : padding) + 2, ' '));
    }
  }
  return text;
}

}  // namespace ternmq::ctl
