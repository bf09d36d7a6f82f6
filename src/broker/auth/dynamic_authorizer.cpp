#include "broker/auth/dynamic_authorizer.hpp"

#include "broker/model/reserved_topics.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::broker {

using config::dynsec::Action;
using config::dynsec::Snapshot;

std::optional<Verdict> DynamicAuthorizer::check(const Snapshot& snapshot, const Actor& actor, Action action,
                                                std::string_view topic) {
  const Snapshot::User* const user = snapshot.find(actor.identity);
  if (user == nullptr) {
    return std::nullopt;
  }
  auto verdict = check_roles(*user, actor, action, topic);
  // A role may name a shared subscription as a whole. If none does, the filter after the group's name counts.
  if (const auto shared = verdict ? std::nullopt : mqtt::split_shared(topic)) {
    topic = shared->filter;
    verdict = check_roles(*user, actor, action, topic);
  }
  if (!verdict && snapshot.data().default_access[std::to_underlying(action)] && !topic.starts_with(control_root)) {
    return Verdict{true, "the default access allows it"};
  }
  return verdict;
}

std::optional<Verdict> DynamicAuthorizer::check_roles(const Snapshot::User& user, const Actor& actor, Action action,
                                                      std::string_view topic) {
  std::optional<Verdict> verdict;
  const auto decides = [&](const config::dynsec::RoleList* roles) {
    return std::ranges::any_of(*roles, [&](const config::dynsec::RoleRules* role) {
      verdict = check_role(*role, actor, action, topic);
      return verdict.has_value();
    });
  };
  return decides(user.roles) || std::ranges::any_of(*user.groups, decides) ? verdict : std::nullopt;
}

std::optional<Verdict> DynamicAuthorizer::check_role(const config::dynsec::RoleRules& role, const Actor& actor,
                                                     Action action, std::string_view topic) {
  if (action == Action::subscribe && !role.allows_wildcards && mqtt::has_wildcard(topic)) {
    return Verdict{false, "one of its roles forbids wildcards"};
  }
  const config::Rule* rule = nullptr;
  if (action >= Action::subscribe) {
    const auto& literals = action == Action::subscribe ? role.subscribe_literals : role.unsubscribe_literals;
    const auto literal = literals.find(topic);
    rule = literal != literals.end() ? &literal->second : nullptr;
  }
  if (rule == nullptr) {
    rule = matcher_.find(role.patterns[std::to_underlying(action)], std::nullopt, actor,
                         action == Action::send ? &config::Rule::publish : &config::Rule::subscribe, topic);
  }
  return rule != nullptr ? std::optional(Verdict{rule->effect == config::Effect::allow, role.origin, rule})
                         : std::nullopt;
}

}  // namespace ternmq::broker
