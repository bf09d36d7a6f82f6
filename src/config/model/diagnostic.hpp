// Says what is wrong with a user's file: where, what, and what to do.
#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ternmq {
class LogSink;
}

namespace ternmq::config {

struct Source {
  std::string file;
  std::uint32_t line = 0;  // 0 for the file as a whole.

  bool operator==(const Source&) const = default;
};

struct Diagnostic {
  Source where;
  std::string what;
  std::string fix;
};

struct Report {
  std::vector<Diagnostic> errors;
  std::vector<Diagnostic> warnings;

  void error(Source where, std::string what, std::string fix);
  void warn(Source where, std::string what, std::string fix);
};

std::string to_string(const Source& source);
std::string to_string(const Diagnostic& diagnostic);
// The warnings and then the errors, each with a final newline.
std::string to_string(const Report& report);

// "did you mean ...?" for a near miss, or else `otherwise`.
std::string suggest(std::string_view given, std::span<const std::string_view> known, std::string_view otherwise);

// For a running broker. Returns the first error as one line. If there is none, logs the warnings instead.
[[nodiscard]] std::optional<std::string> conclude(const Report& report, LogSink& log);

}  // namespace ternmq::config
