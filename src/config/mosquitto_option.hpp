// One line of a mosquitto.conf, and the ways in which its value can be read.
#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/diagnostic.hpp"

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
  [[nodiscard]] std::optional<std::uint64_t> number(std::uint64_t min, std::uint64_t max) const;
  // Where `min` is above 0, both 0 and -1 lift the limit. A value above `max` is lowered, with a warning.
  [[nodiscard]] std::optional<std::uint64_t> limit(std::uint64_t min, std::uint64_t max) const;
  [[nodiscard]] std::optional<std::string_view> one_of(std::initializer_list<std::string_view> words) const;
  // As in "14d". The units are h, d, w, m for months, and y.
  [[nodiscard]] std::optional<std::uint32_t> period_s() const;
};

// Refuses or warns of an option that Mosquitto has and we lack. False if the option is not one of those.
bool judge_unsupported(const MosquittoOption& option);
std::vector<std::string_view> unsupported_option_names();

}  // namespace ternmq::config
