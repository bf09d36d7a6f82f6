// One state of dynamic security, indexed for access checks. It never changes, and all shards share it.
#pragma once
#include <set>

#include "base/containers/hash_index.hpp"
#include "base/pinned.hpp"
#include "config/dynsec/data.hpp"

namespace ternmq::config::dynsec {

// A role's ACLs as rules. The first that matches decides, whether it allows or denies.
struct RoleRules {
  std::array<Rules, action_names.size()> patterns;  // By action.
  bool allows_wildcards = true;
  ByName<Rule> subscribe_literals;
  ByName<Rule> unsubscribe_literals;
  std::string origin;  // As in: a rule of the role "lamps"
};

using RoleList = std::vector<const RoleRules*>;
using GroupList = std::vector<const RoleList*>;

class Snapshot : Pinned {
 public:
  // Clients with the same roles or groups share the lists, which keeps a large fleet's checks in the CPU's cache.
  struct User {
    std::string name;
    const RoleList* roles = nullptr;
    const GroupList* groups = nullptr;
    const Client* client = nullptr;  // Null for the anonymous user.
  };

  explicit Snapshot(Data data);

  [[nodiscard]] const Data& data() const { return data_; }
  // An empty name is the anonymous user, which always exists.
  [[nodiscard]] const User* find(std::string_view name) const;
  // Null if no client has a password.
  [[nodiscard]] const PasswordHash* any_hash() const { return any_hash_; }

 private:
  Data data_;
  std::vector<RoleRules> roles_;
  std::set<RoleList> role_lists_;
  std::set<GroupList> group_lists_;
  std::vector<User> users_;
  HashIndex<const User> index_;
  const PasswordHash* any_hash_ = nullptr;
};

}  // namespace ternmq::config::dynsec
