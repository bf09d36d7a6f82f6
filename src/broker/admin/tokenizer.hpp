// Splits and joins the command lines of the console and of management: tokens separated by spaces.
#pragma once
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace ternmq::broker {

using Tokens = std::vector<std::string>;

// Double quotes keep spaces in a token, and a backslash escapes the next character. Returns nothing for an unclosed
// quote or a final backslash.
[[nodiscard]] inline std::optional<Tokens> split_tokens(std::string_view line) {
  Tokens words;
  bool in_word = false;
  bool in_quotes = false;
  bool is_escaped = false;
  for (const char c : line) {
    if (!in_quotes && !is_escaped && std::string_view(" \t\r\n").contains(c)) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) {
      words.emplace_back();
    }
    if (std::exchange(is_escaped, !is_escaped && c == '\\') || (c != '\\' && c != '"')) {
      words.back() += c;
    } else if (c == '"') {
      in_quotes = !in_quotes;
    }
  }
  return in_quotes || is_escaped ? std::nullopt : std::optional(std::move(words));
}

[[nodiscard]] inline std::string join_tokens(std::span<const std::string> words) {
  std::string line;
  for (const std::string& word : words) {
    line.append(line.empty() ? "" : " ").append(word.empty() ? "\"\"" : "");
    for (const char c : word) {
      line.append(std::string_view(" \t\r\n\"\\").contains(c) ? "\\" : "").push_back(c);
    }
  }
  return line;
}

}  // namespace ternmq::broker
