// The wire format of a management command, which docs/operating.md describes.
#pragma once
#include <fmt/core.h>

#include <array>
#include <optional>
#include <string>

#include "base/text.hpp"
#include "broker/model/reserved_topics.hpp"

namespace ternmq::broker {

// The strings are borrowed.
struct SignedCommand {
  static constexpr std::string_view magic = "ternmq-command-1";
  static constexpr std::int64_t validity_s_max = 600;

  std::string_view broker;
  std::uint64_t sequence = 0;
  std::int64_t valid_from = 0;  // Seconds since the Unix epoch.
  std::int64_t valid_until = 0;
  std::string_view line;
  std::string_view attachment;

  // What the signature covers. A payload is the signature in hex, a line feed, and this.
  [[nodiscard]] std::string to_text() const {
    return fmt::format("{} {} {} {} {}\n{}\n", magic, broker, sequence, valid_from, valid_until, line)
        .append(attachment);
  }

  [[nodiscard]] static std::optional<SignedCommand> parse(std::string_view text) {
    const std::vector<std::string_view> head = split(take_line(text).substr(0, 200), ' ');
    if (head.size() != 5 || head[0] != magic) {
      return std::nullopt;
    }
    const auto sequence = parse_number<std::uint64_t>(head[2]);
    const auto from = parse_number<std::uint32_t>(head[3]);
    const auto until = parse_number<std::uint32_t>(head[4]);
    const std::string_view line = take_line(text);
    return sequence && from && until ? std::optional(SignedCommand{head[1], *sequence, *from, *until, line, text})
                                     : std::nullopt;
  }

  static std::string_view take_line(std::string_view& text) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    return line;
  }
};

}  // namespace ternmq::broker
