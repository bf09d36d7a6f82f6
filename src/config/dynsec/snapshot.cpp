#include "config/dynsec/snapshot.hpp"

#include <utility>

#include "base/keyed_hash.hpp"
#include "base/text.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::config::dynsec {
namespace {

// The key need not be secret, since only an administrator chooses the names in the table.
constexpr KeyedHash hash_of_name = [] {
  KeyedHash hash;
  std::uint64_t state = 1;
  for (std::uint8_t& byte : hash.key) {
    state = state * 6'364'136'223'846'793'005U + 1;
    byte = static_cast<std::uint8_t>(state >> 56);
  }
  return hash;
}();

Rule rule_for(const Acl& acl, std::string pattern) {
  return {acl.allows ? Effect::allow : Effect::deny, acl.type == AclType::send, acl.type != AclType::send,
          std::move(pattern)};
}

// %u and %c count only as whole levels. As in Mosquitto, a malformed filter denies all that reaches its fault.
Rule pattern_rule_for(const Acl& acl) {
  Rule rule = rule_for(acl, "");
  for (mqtt::Levels levels(acl.topic); !levels.done();) {
    const std::string_view level = levels.next();
    if (!level.empty() && (mqtt::check_topic_filter(level) != nullptr || (level == "#" && !levels.done()))) {
      rule.effect = Effect::deny;
      rule.pattern += '#';
      break;
    }
    if (level == "%u" || level == "%c") {
      rule.pattern += level == "%u" ? identity_mark : client_id_mark;
    } else {
      rule.pattern += level;
    }
    rule.pattern += levels.done() ? "" : "/";
  }
  return rule;
}

RoleRules compile(const std::string& name, const Role& role) {
  constexpr std::array actions{Action::send,      Action::receive,     Action::subscribe,
                               Action::subscribe, Action::unsubscribe, Action::unsubscribe};
  RoleRules rules{.allows_wildcards = role.allows_wildcards, .origin = "a rule of the role " + quote(name)};
  for (const Acl& acl : role.acls) {
    if (acl.type == AclType::subscribe_literal) {
      rules.subscribe_literals.emplace(acl.topic, rule_for(acl, acl.topic));
    } else if (acl.type == AclType::unsubscribe_literal) {
      rules.unsubscribe_literals.emplace(acl.topic, rule_for(acl, acl.topic));
    } else {
      rules.patterns[std::to_underlying(actions[std::to_underlying(acl.type)])].push_back(pattern_rule_for(acl));
    }
  }
  return rules;
}

// The one copy of the list of what the links name.
template <typename Item>
const std::vector<const Item*>* shared_list(const Links& links, const std::map<std::string_view, const Item*>& by_name,
                                            std::set<std::vector<const Item*>>& lists) {
  std::vector<const Item*> list;
  for (const Link& link : links) {
    list.push_back(by_name.find(link.name)->second);
  }
  return &*lists.insert(std::move(list)).first;
}

}  // namespace

Snapshot::Snapshot(Data data) : data_(std::move(data)) {
  roles_.reserve(data_.roles.size());
  std::map<std::string_view, const RoleRules*> roles;
  for (const auto& [name, role] : data_.roles) {
    roles.emplace(name, &roles_.emplace_back(compile(name, role)));
  }
  std::map<std::string_view, const RoleList*> groups;
  for (const auto& [name, group] : data_.groups) {
    groups.emplace(name, shared_list(group.roles, roles, role_lists_));
  }
  users_.reserve(data_.clients.size() + 1);
  const auto add = [&](const std::string& name, const Links& its_roles, const Links& its_groups, const Client* client) {
    users_.push_back(
        {name, shared_list(its_roles, roles, role_lists_), shared_list(its_groups, groups, group_lists_), client});
    index_.insert(hash_of_name(name), users_.back());
  };
  add("", {}, data_.anonymous_group.empty() ? Links{} : Links{{data_.anonymous_group}}, nullptr);
  for (const auto& [name, client] : data_.clients) {
    add(name, client.roles, client.groups, &client);
    if (const std::optional<PasswordHash>& password = client.password) {
      any_hash_ = &*password;
    }
  }
}

const Snapshot::User* Snapshot::find(std::string_view name) const {
  return index_.find(hash_of_name(name), [&](const User& it) { return it.name == name; });
}

}  // namespace ternmq::config::dynsec
