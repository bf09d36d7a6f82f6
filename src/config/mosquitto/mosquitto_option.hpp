// One line of a mosquitto.conf, and the ways in which its value can be read.
#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/model/files.hpp"

namespace ternmq::config {

// Each reader reports a bad value, and returns nothing for it.
struct MosquittoOption {
  std::string_view name;
  std::string_view value;  // The rest of the line.
  Source source;
  Report& report;

  void error(std::string_view what, std::string fix) const;
  void warn(std::string_view what, std::string fix) const;

  // Later words are ignored, so a comment may follow.
  [[nodiscard]] std::string_view first_word() const;
  [[nodiscard]] std::optional<bool> boolean() const;
  // As with atoi, what follows the digits is ignored, here with a warning. A negative number counts as 0.
  [[nodiscard]] std::optional<std::uint64_t> number(std::uint64_t min, std::uint64_t max) const;
  // Where `min` is above 0, 0 lifts the limit. A value above `max` is lowered, with a warning.
  [[nodiscard]] std::optional<std::uint64_t> limit(std::uint64_t min, std::uint64_t max) const;
  [[nodiscard]] std::optional<std::string_view> one_of(std::initializer_list<std::string_view> words) const;
  // As in "14d". The units are s, h, d, w, m for months, and y.
  [[nodiscard]] std::optional<std::uint32_t> period_s() const;
  // The file that it names, not read yet.
  [[nodiscard]] File file() const { return {.path = std::string(value), .named_at = source}; }
  // Reads the value as the minimum TLS version.
  [[nodiscard]] bool allows_tls12() const;
};

// `names` are separated by spaces. One that ends in '_' is a prefix.
[[nodiscard]] bool is_among(std::string_view name, std::string_view names);

// The files in the directory that the option names, in the order in which Mosquitto includes them.
std::vector<std::string> list_directory(FileSystem& files, const MosquittoOption& option);

// Reads a file that an option has named, if one has.
void load_named(FileSystem& files, File& file, Report& report, bool may_be_binary = false);

// Appends the certificates of a `cafile` and of a `capath`, a listener's or a bridge's. Either may be unnamed.
void add_authorities(FileSystem& files, const File& ca_file, const File& ca_path, File& authorities, Report& report);

}  // namespace ternmq::config
