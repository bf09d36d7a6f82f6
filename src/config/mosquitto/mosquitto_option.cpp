#include "config/mosquitto/mosquitto_option.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace ternmq::config {
namespace {

// Mosquitto's order for included files: by upper-cased characters, with ties going to the capital.
bool is_included_before(std::string_view a, std::string_view b) {
  const auto rank = [](char c) { return std::pair(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c, c); };
  return std::ranges::lexicographical_compare(a, b, {}, rank, rank);
}

}  // namespace

void MosquittoOption::error(std::string_view what, std::string fix) const {
  report.error(source, fmt::format("{} {}", name, what), std::move(fix));
}

void MosquittoOption::warn(std::string_view what, std::string fix) const {
  report.warn(source, fmt::format("{} {}", name, what), std::move(fix));
}

std::string_view MosquittoOption::first_word() const {
  std::string_view rest = value;
  return take_word(rest);
}

std::optional<bool> MosquittoOption::boolean() const {
  const auto word = one_of({"true", "false", "1", "0"});
  return word ? std::optional{*word == "true" || *word == "1"} : std::nullopt;
}

std::optional<std::uint64_t> MosquittoOption::number(std::uint64_t min, std::uint64_t max) const {
  const auto number = parse_number<std::uint64_t>(first_word());
  if (!number || *number < min || *number > max) {
    error(fmt::format("cannot be {}", quote(first_word())),
          fmt::format("write a whole number from {} to {}, without a unit", min, max));
    return std::nullopt;
  }
  return number;
}

std::optional<std::uint64_t> MosquittoOption::limit(std::uint64_t min, std::uint64_t max) const {
  if (min > 0 && (first_word() == "0" || first_word() == "-1")) {
    return max;
  }
  if (min > 0 && parse_number<std::uint64_t>(first_word()) > max) {
    warn(fmt::format("is lowered to {}", max), "write 0 for the highest limit");
    return max;
  }
  return number(min, max);
}

std::optional<std::string_view> MosquittoOption::one_of(std::initializer_list<std::string_view> words) const {
  if (std::ranges::find(words, first_word()) != words.end()) {
    return first_word();
  }
  std::string all;
  for (const std::string_view word : words) {
    all += fmt::format("{} {}", all.empty() ? "choose from" : ",", word);
  }
  error(fmt::format("cannot be {}", quote(first_word())), all);
  return std::nullopt;
}

std::optional<std::uint32_t> MosquittoOption::period_s() const {
  constexpr std::string_view units = "hdwmy";
  constexpr std::array<std::uint64_t, 5> unit_hours{1, 24, 168, 720, 8760};
  const std::string_view word = first_word();
  const std::size_t unit = units.find(word.substr(word.size() - 1));
  const auto count = parse_number<std::uint32_t>(word.substr(0, word.size() - 1));
  if (unit == std::string_view::npos || count.value_or(0) == 0) {
    error(fmt::format("cannot be {}", quote(word)), "write a number and h, d, w, m (months) or y, as in 14d");
    return std::nullopt;
  }
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(count.value_or(0) * unit_hours[unit] * 3600, UINT32_MAX));
}

bool MosquittoOption::allows_tls12() const {
  const auto version = one_of({"tlsv1.3", "tlsv1.2", "tlsv1.1"});
  if (version == "tlsv1.1") {
    warn("tlsv1.1 is not supported, so the lowest version is TLS 1.2", "write tlsv1.2");
  }
  return version != "tlsv1.3";
}

bool is_among(std::string_view name, std::string_view names) {
  return std::ranges::any_of(
      split(names, ' '), [&](std::string_view it) { return it.ends_with('_') ? name.starts_with(it) : name == it; });
}

std::vector<std::string> list_directory(FileSystem& files, const MosquittoOption& option) {
  auto names = files.list(std::string(option.value));
  if (!names) {
    option.error(fmt::format("cannot be opened at {}: {}", quote(option.value), names.error()), "check the path");
    return {};
  }
  std::ranges::sort(*names, is_included_before);
  return *names;
}

void add_authorities(FileSystem& files, const MosquittoOption& option, File& authorities) {
  const auto add = [&](const std::string& path) {
    authorities.content += load_file(files, path, option.source, option.report).content + "\n";
  };
  authorities.path = option.value;
  authorities.named_at = option.source;
  if (option.name.ends_with("cafile")) {
    add(authorities.path);
    return;
  }
  for (const std::string& name : list_directory(files, option)) {
    // OpenSSL trusts only the links that `openssl rehash` makes, such as 1a2b3c4d.0, and no other file there.
    if (name.size() > 9 && name[8] == '.' && parse_number<std::uint32_t>(name.substr(0, 8), 16) &&
        parse_number<std::uint32_t>(name.substr(9))) {
      add(authorities.path + "/" + name);
    }
  }
}

}  // namespace ternmq::config
