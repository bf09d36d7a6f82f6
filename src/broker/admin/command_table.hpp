// Looks a command up in a table, and checks the number of its operands.
#pragma once
#include <fmt/core.h>

#include <expected>
#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "base/text.hpp"
#include "broker/admin/tokenizer.hpp"
#include "config/model/diagnostic.hpp"

namespace ternmq::broker {

template <typename Action>
struct CommandSpec {
  std::string_view name;
  std::string_view operands;  // An optional one is in brackets, and one that may repeat ends in "...".
  std::string_view help;
  Action action;

  [[nodiscard]] std::string usage() const { return std::string(trim(fmt::format("{} {}", name, operands))); }

  [[nodiscard]] bool takes(std::size_t count) const {
    const std::size_t most = operands.empty() ? 0 : split(operands, ' ').size();
    return count + std::ranges::count(operands, '[') >= most && (count <= most || operands.ends_with("..."));
  }
};

// Fills `operands` with the tokens that follow the command name.
template <typename Action>
[[nodiscard]] std::expected<const CommandSpec<Action>*, std::string> find_command(
    std::span<const CommandSpec<Action>> specs, std::string_view line, Tokens& operands) {
  auto words = split_tokens(line);
  if (!words || words->empty()) {
    return std::unexpected(words ? "the request is empty; try help"
                                 : "the request has an unclosed quote or ends in a backslash");
  }
  std::vector<std::string_view> names;
  for (const CommandSpec<Action>& spec : specs) {
    if (names.emplace_back(spec.name) == words->front()) {
      operands.assign(words->begin() + 1, words->end());
      if (!spec.takes(operands.size())) {
        return std::unexpected("usage: " + spec.usage());
      }
      return &spec;
    }
  }
  return std::unexpected(fmt::format("there is no command {}; {}", quote(words->front()),
                                     config::suggest(words->front(), names, "try help")));
}

template <typename Action>
[[nodiscard]] Json describe_specs(std::span<const CommandSpec<Action>> specs) {
  Json rows = Json::array();
  for (const CommandSpec<Action>& spec : specs) {
    rows.push_back(Json{{"command", spec.usage()}, {"help", spec.help}});
  }
  return rows;
}

}  // namespace ternmq::broker
