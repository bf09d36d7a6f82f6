#include "broker/access.hpp"

#include <algorithm>
#include <array>

#include "mqtt/topic.hpp"

namespace ternmq::broker {
namespace {

using config::Effect;
using config::Rules;

bool is_under(std::string_view root, std::string_view topic) {
  return topic.starts_with(root) && (topic.size() == root.size() || topic[root.size()] == '/');
}

constinit const Rules no_rules;

const Rules& own_rules(const Actor& actor) {
  if (actor.identity.empty()) {
    return actor.policy->anonymous;
  }
  const auto found = actor.policy->by_identity.find(actor.identity);
  return found == actor.policy->by_identity.end() ? no_rules : found->second;
}

}  // namespace

bool Access::may_publish(const Actor& actor, std::string_view topic) {
  // $SYS is the broker's, but Mosquitto's bridges report their state there.
  const bool is_reserved =
      is_under("$share", topic) ||
      (is_under("$SYS", topic) && !(is_mosquitto_ && mqtt::covers("$SYS/broker/connection/+/state", topic)));
  return !is_reserved && permits(actor, &config::Rule::publish, topic);
}

bool Access::may_subscribe(const Actor& actor, std::string_view filter) {
  return is_mosquitto_ || may_receive(actor, filter);
}

bool Access::may_receive(const Actor& actor, std::string_view topic) {
  const bool lacks_certificate = !is_mosquitto_ && !actor.has_certificate && is_under("$SYS", topic);
  return !lacks_certificate && permits(actor, &config::Rule::subscribe, topic);
}

bool Access::permits(const Actor& actor, Direction direction, std::string_view topic) {
  const config::Policy* const policy = actor.policy;
  if (policy == nullptr) {
    return true;
  }
  const auto has = [&](const Rules& rules, Effect effect) {
    return !rules.empty() && any_covers(rules, effect, actor, direction, topic);
  };
  const Rules& own = own_rules(actor);
  if (has(own, Effect::deny)) {
    return false;
  }
  if (is_mosquitto_) {  // A user's own lines decide before any pattern.
    const bool patterns_apply = !mqtt::has_wildcard(actor.identity) && !mqtt::has_wildcard(actor.client_id);
    return has(own, Effect::allow) ||
           (patterns_apply && !has(policy->everyone, Effect::deny) && has(policy->everyone, Effect::allow));
  }
  const Rules& by_role = policy->by_role[static_cast<std::size_t>(actor.role)];
  return !has(by_role, Effect::deny) && !has(policy->everyone, Effect::deny) &&
         (has(by_role, Effect::allow) || has(own, Effect::allow) || has(policy->everyone, Effect::allow));
}

bool Access::any_covers(const Rules& rules, Effect effect, const Actor& actor, Direction direction,
                        std::string_view topic) {
  return std::ranges::any_of(rules, [&](const config::Rule& rule) {
    // Whoever denies "#" means the $ topics too.
    const bool denies_all = effect == Effect::deny && !is_mosquitto_ && rule.pattern == "#";
    return rule.effect == effect && rule.*direction && (denies_all || covers(rule, actor, topic));
  });
}

bool Access::covers(const config::Rule& rule, const Actor& actor, std::string_view topic) {
  const auto is_mark = [](char c) { return c == config::identity_mark || c == config::client_id_mark; };
  if (std::ranges::none_of(rule.pattern, is_mark)) {
    return mqtt::covers(rule.pattern, topic);
  }
  return expand(rule, actor) && mqtt::covers(expanded_, topic);
}

// False if the rule does not apply to this client.
bool Access::expand(const config::Rule& rule, const Actor& actor) {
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
      // Such a name never enters a pattern. It gets no grant, and a deny widens to the whole level and all below.
      expanded_.resize(expanded_.rfind('/') + 1);
      expanded_ += '#';
      return rule.effect == Effect::deny;
    }
    expanded_ += name;
    rest.remove_prefix(at + 1);
  }
}

}  // namespace ternmq::broker
