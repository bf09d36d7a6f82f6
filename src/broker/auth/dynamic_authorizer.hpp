// Decides by dynamic security: the client's own roles, then those of its groups, then the default access.
#pragma once
#include <optional>

#include "broker/auth/rule_matcher.hpp"
#include "broker/auth/verdict.hpp"
#include "config/dynsec/snapshot.hpp"

namespace ternmq::broker {

// The name by which dynamic security knows a client of this listener. It is empty for an anonymous one.
[[nodiscard]] inline std::string_view dynamic_user_of(const config::Listener& listener, std::string_view identity) {
  return listener.login == config::Login::anonymous ? std::string_view{} : identity;
}

class DynamicAuthorizer {
 public:
  // Nothing if no role decides and the default access does not allow it. An ACL file may then still do so.
  [[nodiscard]] std::optional<Verdict> check(const config::dynsec::Snapshot& snapshot, const Actor& actor,
                                             config::dynsec::Action action, std::string_view topic);

 private:
  std::optional<Verdict> check_roles(const config::dynsec::Snapshot::User& user, const Actor& actor,
                                     config::dynsec::Action action, std::string_view topic);
  std::optional<Verdict> check_role(const config::dynsec::RoleRules& role, const Actor& actor,
                                    config::dynsec::Action action, std::string_view topic);

  RuleMatcher matcher_{false};
};

}  // namespace ternmq::broker
