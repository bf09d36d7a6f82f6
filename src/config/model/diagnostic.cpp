#include "config/model/diagnostic.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/log.hpp"
#include "base/text.hpp"

namespace ternmq::config {
namespace {

// More than this would not help with a file that is wrong throughout.
constexpr std::size_t diagnostics_max = 20;

std::size_t edit_distance(std::string_view given, std::string_view known) {
  std::vector<std::size_t> row(known.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : given) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (to_lower(c) == known[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

void Report::error(Source where, std::string what, std::string fix) {
  if (errors.size() < diagnostics_max) {
    errors.push_back({std::move(where), std::move(what), std::move(fix)});
  }
}

void Report::warn(Source where, std::string what, std::string fix) {
  if (warnings.size() < diagnostics_max) {
    warnings.push_back({std::move(where), std::move(what), std::move(fix)});
  } else if (warnings.size() == diagnostics_max) {
    warnings.push_back({std::move(where), "further warnings are not shown", "fix those above to see them"});
  }
}

std::string to_string(const Source& source) {
  return source.line == 0 ? source.file : fmt::format("{}:{}", source.file, source.line);
}

std::string to_string(const Diagnostic& diagnostic) {
  return fmt::format("{}: {}\n  fix: {}", to_string(diagnostic.where), diagnostic.what, diagnostic.fix);
}

std::string to_string(const Report& report) {
  std::string text;
  for (const Diagnostic& warning : report.warnings) {
    text += to_string(Diagnostic{warning.where, "warning: " + warning.what, warning.fix}) + "\n";
  }
  for (const Diagnostic& error : report.errors) {
    text += to_string(error) + "\n";
  }
  return text;
}

std::string suggest(std::string_view given, std::span<const std::string_view> known, std::string_view otherwise) {
  given = given.substr(0, 100);
  std::string_view best;
  std::size_t best_distance = std::max<std::size_t>(given.size() / 3, 2) + 1;
  for (const std::string_view name : known) {
    const bool is_shortened = given.size() > 2 && name.starts_with(given) && name != given;
    const std::size_t distance = is_shortened ? 2 : edit_distance(given, name);
    if (distance < best_distance) {
      best = name;
      best_distance = distance;
    }
  }
  return best.empty() ? std::string(otherwise) : fmt::format("did you mean {}?", best);
}

std::optional<std::string> conclude(const Report& report, LogSink& log) {
  const auto in_words = [](const Diagnostic& it) {
    return fmt::format("{}: {}; fix: {}", to_string(it.where), it.what, it.fix);
  };
  if (!report.errors.empty()) {
    const std::size_t more = report.errors.size() - 1;
    return in_words(report.errors.front()) + (more == 0 ? "" : fmt::format(" ({} more errors)", more));
  }
  for (const Diagnostic& warning : report.warnings) {
    log.print(LogLevel::warning, "{}", in_words(warning));
  }
  return std::nullopt;
}

}  // namespace ternmq::config
