// Finds the first rule of a list that covers a topic for a client.
#pragma once
#include <optional>
#include <string>
#include <string_view>

#include "broker/model/principal.hpp"

namespace ternmq::broker {

class RuleMatcher {
 public:
  using Direction = bool config::Rule::*;

  // With `denies_reserved`, a rule that denies "#" also denies topics that start with $.
  explicit RuleMatcher(bool denies_reserved) : denies_reserved_(denies_reserved) {}

  // Without an effect, rules of both effects count.
  [[nodiscard]] const config::Rule* find(const config::Rules& rules, std::optional<config::Effect> effect,
                                         const Actor& actor, Direction direction, std::string_view topic);

 private:
  bool covers(const config::Rule& rule, const Actor& actor, std::string_view topic);
  bool expand(const config::Rule& rule, const Actor& actor);

  bool denies_reserved_;
  std::string expanded_;
  config::RuleIndex::Steps steps_;
};

}  // namespace ternmq::broker
