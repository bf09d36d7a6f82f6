// What a fuzz target is, and how it reads an input as a list of steps.
#pragma once
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "base/assert.hpp"
#include "base/bytes.hpp"

namespace ternmq::fuzz {

using Inputs = std::vector<std::string>;

// It fails by an assertion, an exception, a sanitizer's report or a hang.
struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  Inputs (*seeds)();
};

std::vector<Target> access_targets();
std::vector<Target> broker_targets();
std::vector<Target> config_targets();
std::vector<Target> network_targets();
std::vector<Target> storage_targets();
std::vector<Target> time_targets();
std::vector<Target> tls_targets();

// Past its end it gives zeros, so that every input means something.
class Step {
 public:
  explicit Step(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::uint8_t byte() { return rest_.empty() ? 0 : static_cast<std::uint8_t>(take(1).front()); }
  std::uint16_t number() {
    const unsigned high = byte();
    return static_cast<std::uint16_t>(high << 8 | byte());
  }
  template <typename Choices>
  auto pick(const Choices& choices) {
    return choices[byte() % choices.size()];
  }
  // A copy, so that ASan sees a read past its end.
  [[nodiscard]] std::vector<std::uint8_t> bytes() const { return {rest_.begin(), rest_.end()}; }
  [[nodiscard]] std::string text() const { return std::string(rest_); }

 private:
  std::string_view rest_;
};

// With a mark between steps, and no lengths, a mutation that inserts bytes leaves the other steps whole.
inline constexpr std::string_view step_mark = "\xF5\xF6";

inline std::vector<Step> steps_of(std::string_view input) {
  constexpr std::size_t steps_max = 64;
  std::vector<Step> steps;
  while (!input.empty() && steps.size() < steps_max) {
    const std::string_view step = input.substr(0, input.find(step_mark));
    input.remove_prefix(std::min(input.size(), step.size() + step_mark.size()));
    steps.emplace_back(step);
  }
  return steps;
}

inline std::string script(const Inputs& steps) {
  std::string input;
  for (const std::string& step : steps) {
    input.append(step).append(step_mark);
  }
  return input;
}

// The start of a step. Enumerators count as their numbers.
template <typename... Values>
std::string head(Values... values) {
  return {static_cast<char>(values)...};
}

// The path is below tests/.
inline std::string golden(std::string_view path) {
  std::ifstream file(std::filesystem::path(__FILE__).parent_path().parent_path() / path, std::ios::binary);
  TERNMQ_ASSERT(file.good());
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace ternmq::fuzz
