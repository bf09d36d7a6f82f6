// Finds a command in a table of them, and checks how many words follow it.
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

// Takes the verb off the words.
template <typename Action>
[[nodiscard]] std::expected<const CommandSpec<Action>*, std::string> find_verb(
    std::span<const CommandSpec<Action>> verbs, std::string_view line, Words& operands) {
  auto words = split_words(line);
  if (!words || words->empty()) {
    return std::unexpected(words ? "the request is empty; try help" : "a quote or a backslash is left open");
  }
  std::vector<std::string_view> names;
  for (const CommandSpec<Action>& verb : verbs) {
    if (names.emplace_back(verb.name) == words->front()) {
      operands.assign(words->begin() + 1, words->end());
      if (!verb.takes(operands.size())) {
        return std::unexpected("write " + verb.usage());
      }
      return &verb;
    }
  }
  return std::unexpected(fmt::format("there is no command {}; {}", quote(words->front()),
                                     config::suggest(words->front(), names, "try help")));
}

template <typename Action>
[[nodiscard]] Json describe_verbs(std::span<const CommandSpec<Action>> verbs) {
  Json rows = Json::array();
  for (const CommandSpec<Action>& verb : verbs) {
    rows.push_back(Json{{"command", verb.usage()}, {"help", verb.help}});
  }
  return rows;
}

}  // namespace ternmq::broker
