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
  std::string_view word = first_word();
  const bool is_negative = word.starts_with('-');
  word.remove_prefix(is_negative || word.starts_with('+') ? 1 : 0);
  const std::string_view digits = word.substr(0, word.find_first_not_of("0123456789"));
  const auto number = is_negative || digits.empty() ? 0 : parse_number<std::uint64_t>(digits);
  if (first_word().empty() || !number || *number < min || *number > max) {
    error(fmt::format("cannot be {}", quote(first_word())),
          fmt::format("write a whole number from {} to {}, without a unit", min, max));
    return std::nullopt;
  }
  if (digits.empty() || digits != word) {
    warn(fmt::format("{} is read as {}, as Mosquitto reads it", quote(first_word()), *number),
         "write a whole number, without a unit");
  }
  return number;
}

std::optional<std::uint64_t> MosquittoOption::limit(std::uint64_t min, std::uint64_t max) const {
  if (min == 0) {
    return number(min, max);
  }
  const auto written = number(0, UINT64_MAX);
  if (written > max) {
    warn(fmt::format("is lowered to {}", max), "write 0 for the highest limit");
  }
  if (written == 0 || written > max) {
    return max;
  }
  return written && *written < min ? number(min, max) : written;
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
  constexpr std::string_view units = "shdwmy";
  constexpr std::uint64_t day = 86'400;
  constexpr std::array<std::uint64_t, 6> unit_s{1, 3600, day, 7 * day, 30 * day, 365 * day};
  const std::string_view word = first_word();
  const std::size_t unit = units.find(word.substr(word.size() - 1));
  const auto count = parse_number<std::uint32_t>(word.substr(0, word.size() - 1));
  if (unit == std::string_view::npos || count.value_or(0) == 0) {
    error(fmt::format("cannot be {}", quote(word)), "write a number and s, h, d, w, m (months) or y, as in 14d");
    return std::nullopt;
  }
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(count.value_or(0) * unit_s[unit], UINT32_MAX));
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

void load_named(FileSystem& files, File& file, Report& report, bool may_be_binary) {
  if (file.given()) {
    file = load_file(files, file.path, file.named_at, report, may_be_binary);
  }
}

void add_authorities(FileSystem& files, const File& ca_file, const File& ca_path, File& authorities, Report& report) {
  const auto add = [&](const File& named, const std::string& path, bool may_be_binary) {
    authorities.content += load_file(files, path, named.named_at, report, may_be_binary).content + "\n";
  };
  for (const File* const named : {&ca_file, &ca_path}) {
    if (named->given()) {
      authorities.path = named->path;
      authorities.named_at = named->named_at;
    }
  }
  if (ca_file.given()) {
    add(ca_file, ca_file.path, !ca_path.given());  // Only PEM can be joined to other certificates.
  }
  if (!ca_path.given()) {
    return;
  }
  for (const std::string& name : list_directory(files, {"capath", ca_path.path, ca_path.named_at, report})) {
    // OpenSSL trusts only the links that `openssl rehash` makes, such as 1a2b3c4d.0, and no other file there.
    if (name.size() > 9 && name[8] == '.' && parse_number<std::uint32_t>(name.substr(0, 8), 16) &&
        parse_number<std::uint32_t>(name.substr(9))) {
      add(ca_path, ca_path.path + "/" + name, false);
    }
  }
}

}  // namespace ternmq::config
