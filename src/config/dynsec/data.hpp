// The clients, groups and roles of Mosquitto's dynamic security, as its file and its commands describe them.
#pragma once
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/model/policy.hpp"

namespace ternmq::config::dynsec {

enum class Action : std::uint8_t { send, receive, subscribe, unsubscribe };
inline constexpr std::array<std::string_view, 4> action_names{"publishClientSend", "publishClientReceive", "subscribe",
                                                              "unsubscribe"};

enum class AclType : std::uint8_t {
  send,
  receive,
  subscribe_literal,
  subscribe_pattern,
  unsubscribe_literal,
  unsubscribe_pattern,
};
inline constexpr std::array<std::string_view, 6> acl_type_names{"publishClientSend",  "publishClientReceive",
                                                                "subscribeLiteral",   "subscribePattern",
                                                                "unsubscribeLiteral", "unsubscribePattern"};

struct Acl {
  AclType type = AclType::send;
  std::string topic;
  int priority = 0;
  bool allows = false;
};

// Names a role or a group that something has.
struct Link {
  static constexpr int no_priority = -1;

  std::string name;
  int priority = no_priority;
};

// In the order in which they are checked: by falling priority, and then by name.
using Links = std::vector<Link>;

struct Texts {
  std::optional<std::string> name;
  std::optional<std::string> description;
};

struct Role {
  Texts texts;
  bool allows_wildcards = true;
  std::vector<Acl> acls;  // By type, then by falling priority, then by age.
};

struct Group {
  Texts texts;
  Links roles;
};

struct Client {
  Texts texts;
  std::optional<PasswordHash> password;
  std::string client_id;  // If set, the password is valid only with it.
  bool is_disabled = false;
  Links roles;
  Links groups;
};

template <typename Item>
using ByName = std::map<std::string, Item, std::less<>>;

// Every link names something that exists.
struct Data {
  std::array<bool, action_names.size()> default_access{};
  ByName<Client> clients;
  ByName<Group> groups;
  ByName<Role> roles;
  std::string anonymous_group;
  std::int64_t change_index = 0;
};

}  // namespace ternmq::config::dynsec
