#include "broker/auth/authorizer.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "broker/model/reserved_topics.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::broker {
namespace {

using config::Effect;
using config::Rules;

bool is_under(std::string_view root, std::string_view name) {
  return name.starts_with(root) && (name.size() == root.size() || name[root.size()] == '/');
}

constinit const Rules no_rules;

const Rules& own_rules(const config::Policy& policy, const Actor& actor) {
  if (actor.identity.empty()) {
    return policy.anonymous;
  }
  const auto found = policy.by_identity.find(actor.identity);
  return found == policy.by_identity.end() ? no_rules : found->second;
}

}  // namespace

Verdict Authorizer::check_publish(const Actor& actor, std::string_view topic) {
  // $SYS is reserved for the broker, except that Mosquitto's bridges report their state there.
  if (topic.starts_with('$') &&
      (is_under("$share", topic) || is_under("$ternmq", topic) ||
       (is_under("$SYS", topic) && !(is_mosquitto_ && mqtt::covers("$SYS/broker/connection/+/state", topic))))) {
    return {false, "the topic is reserved for the broker"};
  }
  return apply_rules(actor, &config::Rule::publish, topic);
}

Verdict Authorizer::check_subscribe(const Actor& actor, std::string_view filter) {
  if (is_under(reply_topic, filter)) {  // Some clients subscribe before they send a request.
    return {true, "a client receives only its own replies on this topic"};
  }
  return is_mosquitto_ ? Verdict{true, "under a mosquitto.conf, the rules apply to each message"}
                       : check_receive(actor, filter);
}

Verdict Authorizer::check_receive(const Actor& actor, std::string_view topic) {
  if (is_under("$SYS", topic)) {
    if (!is_mosquitto_ && !actor.has_certificate) {
      return {false, "$SYS needs a client certificate"};
    }
    // A Mosquitto configuration without an ACL must not start telling every client which others are connected.
    if (policy_of(actor) == nullptr && actor.role == config::Role::device && is_under("$SYS/ternmq/events", topic)) {
      return {false, "events need an ACL that grants them, or the control socket"};
    }
  }
  return apply_rules(actor, &config::Rule::subscribe, topic);
}

Verdict Authorizer::apply_rules(const Actor& actor, Direction direction, std::string_view topic) {
  const config::Policy* const policy = policy_of(actor);
  if (policy == nullptr) {
    return {true, "the listener has no rules"};
  }
  Verdict verdict{false, "no rule allows it"};
  const auto decides = [&](const Rules& rules, Effect effect, std::string_view whose) {
    const config::Rule* const rule = rules.empty() ? nullptr : find_covering(rules, effect, actor, direction, topic);
    if (rule != nullptr) {
      verdict = {effect == Effect::allow, whose, rule};
    }
    return rule != nullptr;
  };
  const Rules& own = own_rules(*policy, actor);
  const Rules& of_role = policy->by_role[static_cast<std::size_t>(actor.role)];
  const auto by_own = [&](Effect effect) { return decides(own, effect, "its own rule"); };
  const auto by_role = [&](Effect effect) { return decides(of_role, effect, "a rule of its role"); };
  const auto by_common = [&](Effect effect) { return decides(policy->everyone, effect, "a rule for everyone"); };
  using enum Effect;
  if (is_mosquitto_) {  // A user's own lines decide before any pattern.
    const bool patterns_apply = !mqtt::has_wildcard(actor.identity) && !mqtt::has_wildcard(actor.client_id);
    std::ignore = by_own(deny) || by_own(allow) || (patterns_apply && (by_common(deny) || by_common(allow)));
  } else {
    std::ignore =
        by_own(deny) || by_role(deny) || by_common(deny) || by_role(allow) || by_own(allow) || by_common(allow);
  }
  return verdict;
}

const config::Rule* Authorizer::find_covering(const Rules& rules, Effect effect, const Actor& actor,
                                              Direction direction, std::string_view topic) {
  const auto decides = [&](const config::Rule& rule) {
    // A rule that denies "#" also denies topics that start with $.
    const bool denies_all = effect == Effect::deny && !is_mosquitto_ && rule.pattern == "#";
    return rule.effect == effect && rule.*direction && (denies_all || covers(rule, actor, topic));
  };
  if (const config::RuleIndex* const index = rules.index()) {
    const std::uint8_t kind = Rules::kind_of(effect, direction == &config::Rule::publish);
    const std::uint32_t place = index->find({kind, topic, actor.identity, actor.client_id}, steps_,
                                            [&](std::uint32_t it) { return decides(rules[it]); });
    return place == config::RuleIndex::none ? nullptr : &rules[place];
  }
  const auto found = std::ranges::find_if(rules, decides);
  return found == rules.end() ? nullptr : &*found;
}

bool Authorizer::covers(const config::Rule& rule, const Actor& actor, std::string_view topic) {
  const auto is_mark = [](char c) { return c == config::identity_mark || c == config::client_id_mark; };
  if (std::ranges::none_of(rule.pattern, is_mark)) {
    return mqtt::covers(rule.pattern, topic);
  }
  // A deny rule that `expand` has widened to "#" also denies topics that start with $.
  return expand(rule, actor) && (expanded_ == "#" || mqtt::covers(expanded_, topic));
}

// Substitutes the identity and client id into the pattern, in `expanded_`. False if the rule does not apply to this
// client. The index in `Rules` must cover every pattern that this can produce.
bool Authorizer::expand(const config::Rule& rule, const Actor& actor) {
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
