#include "broker/auth/rule_matcher.hpp"

#include <algorithm>
#include <array>

#include "mqtt/topic.hpp"

namespace ternmq::broker {

using config::Effect;
using config::Rules;

const config::Rule* RuleMatcher::find(const Rules& rules, std::optional<Effect> effect, const Actor& actor,
                                      Direction direction, std::string_view topic) {
  const auto decides = [&](const config::Rule& rule) {
    const bool denies_all = effect == Effect::deny && denies_reserved_ && rule.pattern == "#";
    return rule.effect == effect.value_or(rule.effect) && rule.*direction && (denies_all || covers(rule, actor, topic));
  };
  if (const config::RuleIndex* const index = rules.index()) {
    const bool is_publish = direction == &config::Rule::publish;
    const auto kinds = static_cast<std::uint8_t>(Rules::kind_of(effect.value_or(Effect::allow), is_publish) |
                                                 Rules::kind_of(effect.value_or(Effect::deny), is_publish));
    const std::uint32_t place = index->find({kinds, topic, actor.identity, actor.client_id}, steps_,
                                            [&](std::uint32_t it) { return decides(rules[it]); });
    return place == config::RuleIndex::none ? nullptr : &rules[place];
  }
  const auto found = std::ranges::find_if(rules, decides);
  return found == rules.end() ? nullptr : &*found;
}

bool RuleMatcher::covers(const config::Rule& rule, const Actor& actor, std::string_view topic) {
  const auto is_mark = [](char c) { return c == config::identity_mark || c == config::client_id_mark; };
  if (std::ranges::none_of(rule.pattern, is_mark)) {
    return mqtt::covers(rule.pattern, topic);
  }
  // A deny rule that `expand` has widened to "#" also denies topics that start with $.
  return expand(rule, actor) && (expanded_ == "#" || mqtt::covers(expanded_, topic));
}

// Substitutes the identity and client id into the pattern, in `expanded_`. False if the rule does not apply to this
// client. The index in `Rules` must cover every pattern that this can produce.
bool RuleMatcher::expand(const config::Rule& rule, const Actor& actor) {
  constexpr std::array marks{config::identity_mark, config::client_id_mark};
  expanded_.clear();
  for (std::string_view rest = rule.pattern;;) {
    const auto at = static_cast<std::size_t>(std::ranges::find_first_of(rest, marks) - rest.begin());
    expanded_ += rest.substr(0, at);
    if (at == rest.size()) {
      return true;
    }
    const std::string_view name = rest[at] == config::identity_mark ? actor.identity : actor.client_id;
    if (name.empty()) {
      return false;
    }
    if (name.contains('/') || mqtt::has_wildcard(name) || (expanded_.empty() && name.starts_with('$'))) {
      // Such a name is unsafe to substitute. An allow rule does not apply, and a deny rule widens to this whole level
      // and all below it.
      expanded_.resize(expanded_.rfind('/') + 1);
      expanded_ += '#';
      return rule.effect == Effect::deny;
    }
    expanded_ += name;
    rest.remove_prefix(at + 1);
  }
}

}  // namespace ternmq::broker
