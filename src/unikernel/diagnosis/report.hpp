// Collects the results of a diagnosis. Each is printed at once, so that the screen shows which step hangs.
#pragma once
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "base/text.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel::diagnosis {

struct Report {
  Json json;
  std::vector<std::string> obstacles;  // Any of them keeps ternmq from serving.
  std::vector<std::string> cautions;

  // Prints the verdict, and adds it to the JSON.
  void conclude();
};

// Prints text wrapped for a screen of 80 columns, with the label in the margin.
void say(std::string_view label, std::string_view text);
// Prints one line, on the serial port only.
void send(const Json& json);

[[nodiscard]] std::string to_rate_text(std::uint64_t bytes_per_s);
// As in "1.25 ms".
[[nodiscard]] std::string to_time_text(Duration span);
[[nodiscard]] inline std::int64_t to_us(Duration span) { return span / std::chrono::microseconds{1}; }

// The mean time of a step. It repeats for a fifth of a second, or until it returns false.
template <typename Step>
Duration time_each(Step step) {
  const RunTime began = kernel::run_time();
  std::int64_t count = 1;
  while (step() && kernel::run_time() - began < std::chrono::milliseconds{200}) {
    ++count;
  }
  return std::max((kernel::run_time() - began) / count, Duration{1});
}

[[nodiscard]] inline std::uint64_t per_second(std::uint64_t bytes, Duration span) {
  return bytes * 1'000'000'000 / static_cast<std::uint64_t>(span.count());
}

}  // namespace ternmq::unikernel::diagnosis
