#include "config/dynsec/control_commands.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "config/dynsec/json_form.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::config::dynsec {
namespace {

// How commands and their errors refer to a client, a group or a role.
struct Noun {
  const char* key;
  std::string_view title;
  std::string_view name_title;
};

constexpr Noun client_noun{"username", "Client", "Username"};
constexpr Noun group_noun{"groupname", "Group", "Group name"};
constexpr Noun role_noun{"rolename", "Role", "Role name"};

void erase_link(Links& links, std::string_view name) {
  std::erase_if(links, [&](const Link& it) { return it.name == name; });
}

bool has_any(const Links& links, const Names& names) {
  return std::ranges::any_of(links, [&](const Link& it) { return names.contains(it.name); });
}

// Runs a request's commands. Each first reads its arguments, where the first error sticks, and then acts if `is_valid`.
class CommandRunner {
 public:
  CommandRunner(const Data& data, const HashPassword& hash_password) : before_(data), hash_password_(hash_password) {}

  Result run(std::string_view request) {
    const auto root = parse_json(request);
    if (!root || !has_list(*root, "commands")) {
      refuse_request(root ? "Invalid/missing commands" : "Payload not valid JSON");
      return std::move(result_);
    }
    for (const Json& command : list_in(*root, "commands")) {
      if (!run_one(command)) {
        break;
      }
    }
    add_concerned(before_);
    add_concerned(data());
    return std::move(result_);
  }

 private:
  struct Handler {
    std::string_view name;
    void (CommandRunner::*run)();
  };
  static const std::array<Handler, 32> handlers;

  void refuse_request(const char* error, std::string_view command = "Unknown command") {
    result_.responses.push_back({{"command", command}, {"error", error}});
  }

  // False ends the request.
  bool run_one(const Json& command) {
    const std::string* const name = text_in(command, "command");
    const Json* const correlation = member(command, "correlationData");
    if (name == nullptr) {
      refuse_request(command.is_object() ? "Missing command" : "Command not an object");
      return false;
    }
    if (correlation != nullptr && !correlation->is_string()) {
      refuse_request("Invalid correlationData data type.", *name);
      return false;
    }
    command_ = &command;
    error_ = subject_ = "";
    is_change_ = false;
    const auto handler =
        std::ranges::find_if(handlers, [&](const Handler& it) { return is_same_word(it.name, *name); });
    if (require(handler != handlers.end(), "Unknown command")) {
      (this->*handler->run)();
    }
    Json response{{"command", answer_.is_null() ? std::string_view(*name) : handler->name}};
    if (!is_valid()) {
      response["error"] = error_;
    } else if (is_change_) {
      ++edit().change_index;
      result_.changes.push_back(std::string(handler->name) + subject_);
    } else {
      response["data"] = std::move(answer_);
    }
    answer_ = nullptr;
    if (correlation != nullptr) {
      response["correlationData"] = *correlation;
    }
    result_.responses.push_back(std::move(response));
    return true;
  }

  // Resolved once for the whole request, since it takes a pass over all clients.
  void add_concerned(const Data& data) {
    Names groups = changed_groups_;
    for (const auto& [name, group] : data.groups) {
      if (has_any(group.roles, changed_roles_)) {
        groups.insert(name);
      }
    }
    if (groups.contains(data.anonymous_group)) {
      result_.concerned.emplace();
    }
    if (groups.empty() && changed_roles_.empty()) {
      return;
    }
    for (const auto& [name, client] : data.clients) {
      if (has_any(client.roles, changed_roles_) || has_any(client.groups, groups)) {
        result_.concerned.insert(name);
      }
    }
  }

  [[nodiscard]] const Data& data() const { return result_.changed ? *result_.changed : before_; }

  Data& edit() {
    is_change_ = true;
    return result_.changed ? *result_.changed : result_.changed.emplace(before_);
  }
  Client& edit_client(const std::string& name) {
    result_.concerned.insert(name);
    return edit().clients[name];
  }
  Group& edit_group(const std::string& name) {
    changed_groups_.insert(name);
    return edit().groups[name];
  }
  Role& edit_role(const std::string& name) {
    changed_roles_.insert(name);
    return edit().roles[name];
  }

  [[nodiscard]] bool is_valid() const { return error_.empty(); }

  // Returns `is_valid`.
  bool require(bool holds, std::string_view error) {
    if (!holds && is_valid()) {
      error_ = error;
    }
    return is_valid();
  }

  std::string text(std::string_view key) {
    const std::string* const value = text_in(*command_, key);
    require(value != nullptr, fmt::format("Invalid/missing {}", key));
    return value != nullptr ? *value : "";
  }

  const std::string* optional_text(std::string_view key, std::string_view title) {
    const std::string* const value = text_in(*command_, key);
    require(value != nullptr || member(*command_, key) == nullptr, fmt::format("Invalid/missing {}", title));
    return value;
  }

  std::string name_of(const Noun& noun) {
    std::string name = text(noun.key);
    require(name.size() <= UINT16_MAX && is_clean_utf8(name), fmt::format("{} not valid UTF-8", noun.name_title));
    subject_ += ' ' + quote(name);
    return name;
  }

  template <typename Item>
  std::string existing(const Noun& noun, const ByName<Item>& items) {
    std::string name = name_of(noun);
    require(items.contains(name), fmt::format("{} not found", noun.title));
    return name;
  }
  std::string client_name() { return existing(client_noun, data().clients); }
  std::string group_name() { return existing(group_noun, data().groups); }
  std::string role_name() { return existing(role_noun, data().roles); }

  template <typename Item>
  std::string new_name(const Noun& noun, const ByName<Item>& items) {
    std::string name = name_of(noun);
    require(!name.empty(), fmt::format("Empty {}", noun.key));
    optional_text("textname", "textname");
    optional_text("textdescription", "textdescription");
    require(!items.contains(name), fmt::format("{} already exists", noun.title));
    return name;
  }

  // Nothing if the command has no such list.
  template <typename Item>
  std::optional<Links> links(std::string_view list, const Noun& noun, const ByName<Item>& items,
                             std::string_view if_unnamed, std::string_view if_unknown) {
    Links found;
    for (const Json& entry : list_in(*command_, list)) {
      const std::string* const name = text_in(entry, noun.key);
      if (require(name != nullptr, if_unnamed) && name != nullptr && require(items.contains(*name), if_unknown)) {
        found.push_back({*name, priority_in(entry)});
      }
    }
    return has_list(*command_, list) ? std::optional(std::move(found)) : std::nullopt;
  }

  template <typename Item>
  std::optional<Links> links(std::string_view list, const Noun& noun, const ByName<Item>& items) {
    return links(list, noun, items, fmt::format("'{}' contains an object with an invalid '{}'", list, noun.key),
                 fmt::format("'{}' contains an object with a '{}' that does not exist", list, noun.key));
  }

  std::optional<Links> role_links() {
    constexpr std::string_view malformed = "'roles' not an array or missing/invalid rolename";
    require(has_list(*command_, "roles") || member(*command_, "roles") == nullptr, malformed);
    return links("roles", role_noun, data().roles, malformed, "Role not found");
  }

  static void replace(Links& links, const std::optional<Links>& wanted) {
    if (wanted) {
      links.clear();
      std::ranges::for_each(*wanted, [&](const Link& it) { add_link(links, it); });
    }
  }

  const std::string* client_id(std::string_view title) {
    const std::string* const id = optional_text("clientid", title);
    require(id == nullptr || is_clean_utf8(*id), "Client ID not valid UTF-8");
    return id;
  }

  // Nothing for an empty password, which never matches.
  std::optional<PasswordHash> hash_of(const std::string* password) {
    if (!is_valid() || password == nullptr || password->empty()) {
      return std::nullopt;
    }
    auto hash = hash_password_(*password);
    require(hash.has_value(), "Internal error");
    return hash;
  }

  Acl acl() {
    const std::string type_name = text("acltype");
    const auto type = find_word(acl_type_names, &type_name);
    require(type.has_value(), "Unknown acltype");
    Acl read{static_cast<AclType>(type.value_or(0)), text("topic"), priority_in(*command_, 0),
             flag_in(*command_, "allow").value_or(false)};
    require(is_clean_utf8(read.topic), "Topic not valid UTF-8");
    // The prefix keeps a topic such as $share/# from being checked as a shared subscription.
    require(!read.topic.empty() && mqtt::check_topic_filter('/' + read.topic) == nullptr, "Invalid ACL topic");
    subject_ += fmt::format(" {} {}", acl_type_names[type.value_or(0)], quote(read.topic));
    return read;
  }

  static auto is_like(const Acl& acl) {
    return [&acl](const Acl& it) { return it.type == acl.type && it.topic == acl.topic; };
  }

  template <typename Item, typename Describe>
  void list(const char* key, const ByName<Item>& items, Describe describe) {
    const bool is_verbose = flag_in(*command_, "verbose").value_or(false);
    const std::int64_t count = number_in(*command_, "count").value_or(-1);
    std::int64_t to_skip = number_in(*command_, "offset").value_or(0);
    Json page = Json::array();
    for (const auto& [name, item] : items) {
      if (to_skip-- <= 0) {
        page.push_back(is_verbose ? describe(name, item) : Json(name));
        if (count >= 0 && std::ssize(page) >= count) {
          break;
        }
      }
    }
    answer_ = {{"totalCount", items.size()}, {key, std::move(page)}};
  }

  Json describe_client(const std::string& name, const Client& client) {
    result_.shown.insert(name);
    Json json = json_of(name, client);
    json["groups"] = json_of(client.groups, group_noun.key);
    return json;
  }

  // Unlike the file, a response has no priorities for a group's clients.
  static Json describe_group(const std::string& name, const Group& group, Links members) {
    std::ranges::for_each(members, [](Link& it) { it.priority = Link::no_priority; });
    return json_of(name, group, members);
  }

  void get_details() {
    answer_ = {{"clientCount", data().clients.size()},
               {"groupCount", data().groups.size()},
               {"roleCount", data().roles.size()},
               {"changeIndex", data().change_index}};
  }

  void get_default_access() {
    for (std::size_t action = 0; action < action_names.size(); ++action) {
      answer_["acls"].push_back({{"acltype", action_names[action]}, {"allow", data().default_access[action]}});
    }
  }

  void set_default_access() {
    if (!require(has_list(*command_, "acls"), "Missing/invalid actions array")) {
      return;
    }
    result_.changes_default_access = true;
    auto& default_access = edit().default_access;
    for (const Json& entry : list_in(*command_, "acls")) {
      if (const auto action = find_word(action_names, text_in(entry, "acltype"))) {
        default_access[*action] = flag_in(entry, "allow").value_or(default_access[*action]);
      }
    }
  }

  void get_anonymous_group() { answer_["group"][group_noun.key] = data().anonymous_group; }

  void set_anonymous_group() {
    if (std::string name = group_name(); is_valid()) {
      edit().anonymous_group = std::move(name);
      result_.concerned.emplace();
    }
  }

  void create_client() {
    const std::string name = new_name(client_noun, data().clients);
    const std::string* const password = optional_text("password", "password");
    const std::string* const id = client_id("client id");
    const auto roles = role_links();
    const auto groups = links("groups", group_noun, data().groups, "Group not found", "Group not found");
    if (auto hash = hash_of(password); is_valid()) {
      Client& client = edit().clients[name] = {.password = std::move(hash), .client_id = id != nullptr ? *id : ""};
      read_texts(*command_, client.texts);
      replace(client.roles, roles);
      replace(client.groups, groups);
    }
  }

  void modify_client() {
    const std::string name = client_name();
    const std::string* const id = text_in(*command_, "clientid");
    const auto roles = role_links();
    const auto groups = links("groups", group_noun, data().groups);
    if (const auto hash = hash_of(text_in(*command_, "password")); is_valid()) {
      Client& client = edit_client(name);
      client.password = hash ? hash : client.password;
      client.client_id = id != nullptr ? *id : client.client_id;
      read_texts(*command_, client.texts);
      replace(client.roles, roles);
      replace(client.groups, groups);
    }
  }

  void delete_client() {
    if (const std::string name = client_name(); is_valid()) {
      edit().clients.erase(name);
      result_.concerned.insert(name);
    }
  }

  void enable_client() {
    if (const std::string name = client_name(); is_valid()) {
      edit().clients[name].is_disabled = false;
    }
  }

  void disable_client() {
    if (const std::string name = client_name(); is_valid()) {
      edit_client(name).is_disabled = true;
    }
  }

  void set_client_id() {
    const std::string name = client_name();
    if (const std::string* const id = client_id("client ID"); is_valid()) {
      edit_client(name).client_id = id != nullptr ? *id : "";
    }
  }

  void set_client_password() {
    const std::string name = client_name();
    const std::string password = text("password");
    require(!password.empty(), "Empty password is not allowed");
    if (auto hash = hash_of(&password); is_valid()) {
      edit_client(name).password = std::move(hash);
    }
  }

  void get_client() {
    if (const std::string name = client_name(); is_valid()) {
      answer_["client"] = describe_client(name, data().clients.find(name)->second);
    }
  }

  void list_clients() {
    list("clients", data().clients,
         [&](const std::string& name, const Client& it) { return describe_client(name, it); });
  }

  void add_client_role() {
    const std::string name = client_name();
    if (const std::string role = role_name(); is_valid()) {
      add_link(edit_client(name).roles, {role, priority_in(*command_)});
    }
  }

  void remove_client_role() {
    const std::string name = client_name();
    if (const std::string role = role_name(); is_valid()) {
      erase_link(edit_client(name).roles, role);
    }
  }

  void create_group() {
    const std::string name = new_name(group_noun, data().groups);
    if (const auto roles = role_links(); is_valid()) {
      Group& group = edit().groups[name];
      read_texts(*command_, group.texts);
      replace(group.roles, roles);
    }
  }

  void remove_members(const std::string& group) {
    for (auto& [name, client] : edit().clients) {
      erase_link(client.groups, group);
    }
  }

  void modify_group() {
    const std::string name = group_name();
    const auto roles = role_links();
    const auto clients = links("clients", client_noun, data().clients);
    if (!is_valid()) {
      return;
    }
    Group& group = edit_group(name);
    read_texts(*command_, group.texts);
    replace(group.roles, roles);
    if (clients) {
      remove_members(name);
      for (const Link& client : *clients) {
        add_link(edit().clients[client.name].groups, {name, client.priority});
      }
    }
  }

  void delete_group() {
    const std::string name = group_name();
    if (require(name != data().anonymous_group, "Deleting the anonymous group is forbidden")) {
      changed_groups_.insert(name);
      remove_members(name);
      edit().groups.erase(name);
    }
  }

  void get_group() {
    if (const std::string name = group_name(); is_valid()) {
      answer_["group"] = describe_group(name, data().groups.find(name)->second, members_by_group(data())[name]);
    }
  }

  void list_groups() {
    ByName<Links> members = members_by_group(data());
    list("groups", data().groups,
         [&](const std::string& name, const Group& it) { return describe_group(name, it, members[name]); });
  }

  void add_group_client() {
    const std::string name = client_name();
    const std::string group = group_name();
    if (is_valid() &&
        require(!has_any(data().clients.find(name)->second.groups, {group}), "Client is already in this group")) {
      add_link(edit_client(name).groups, {group, priority_in(*command_)});
    }
  }

  void remove_group_client() {
    const std::string name = client_name();
    if (const std::string group = group_name(); is_valid()) {
      erase_link(edit_client(name).groups, group);
    }
  }

  void add_group_role() {
    const std::string name = group_name();
    const std::string role = role_name();
    if (is_valid() &&
        require(!has_any(data().groups.find(name)->second.roles, {role}), "Group is already in this role")) {
      add_link(edit_group(name).roles, {role, priority_in(*command_)});
    }
  }

  void remove_group_role() {
    const std::string name = group_name();
    if (const std::string role = role_name(); is_valid()) {
      erase_link(edit_group(name).roles, role);
    }
  }

  void create_role() {
    const std::string name = new_name(role_noun, data().roles);
    const auto allows_wildcards = flag_in(*command_, "allowwildcardsubs");
    if (require(allows_wildcards || member(*command_, "allowwildcardsubs") == nullptr, "Invalid allowwildcardsubs")) {
      Role& role = edit().roles[name] = {.allows_wildcards = allows_wildcards != false, .acls = read_acls(*command_)};
      read_texts(*command_, role.texts);
    }
  }

  void modify_role() {
    const std::string name = name_of(role_noun);
    if (!require(data().roles.contains(name), "Role does not exist")) {
      return;
    }
    Role& role = edit().roles[name];
    read_texts(*command_, role.texts);
    if (flag_in(*command_, "allowwildcardsubs") == !role.allows_wildcards) {
      edit_role(name).allows_wildcards = !role.allows_wildcards;
    }
    if (has_list(*command_, "acls")) {
      edit_role(name).acls = read_acls(*command_);
    }
  }

  void delete_role() {
    const std::string name = role_name();
    if (!is_valid()) {
      return;
    }
    changed_roles_.insert(name);
    edit().roles.erase(name);
    for (auto& [user, client] : edit().clients) {
      erase_link(client.roles, name);
    }
    for (auto& [title, group] : edit().groups) {
      erase_link(group.roles, name);
    }
  }

  void get_role() {
    if (const std::string name = role_name(); is_valid()) {
      answer_["role"] = json_of(name, data().roles.find(name)->second);
    }
  }

  void list_roles() {
    list("roles", data().roles, [](const std::string& name, const Role& it) { return json_of(name, it); });
  }

  void add_role_acl() {
    const std::string name = role_name();
    const Acl added = acl();
    if (is_valid() && require(std::ranges::none_of(data().roles.find(name)->second.acls, is_like(added)),
                              "ACL with this topic already exists")) {
      edit_role(name).acls.push_back(added);
      sort_acls(edit_role(name).acls);
    }
  }

  void remove_role_acl() {
    const std::string name = role_name();
    const Acl removed = acl();
    if (is_valid() &&
        require(std::ranges::any_of(data().roles.find(name)->second.acls, is_like(removed)), "ACL not found")) {
      std::erase_if(edit_role(name).acls, is_like(removed));
    }
  }

  const Data& before_;
  const HashPassword& hash_password_;
  Result result_;
  Names changed_roles_;
  Names changed_groups_;

  // Of the running command.
  const Json* command_ = nullptr;
  std::string error_;
  std::string subject_;
  Json answer_;
  bool is_change_ = false;
};

const std::array<CommandRunner::Handler, 32> CommandRunner::handlers{{
    {"getDetails", &CommandRunner::get_details},
    {"getDefaultACLAccess", &CommandRunner::get_default_access},
    {"setDefaultACLAccess", &CommandRunner::set_default_access},
    {"getAnonymousGroup", &CommandRunner::get_anonymous_group},
    {"setAnonymousGroup", &CommandRunner::set_anonymous_group},
    {"createClient", &CommandRunner::create_client},
    {"modifyClient", &CommandRunner::modify_client},
    {"deleteClient", &CommandRunner::delete_client},
    {"enableClient", &CommandRunner::enable_client},
    {"disableClient", &CommandRunner::disable_client},
    {"setClientId", &CommandRunner::set_client_id},
    {"setClientPassword", &CommandRunner::set_client_password},
    {"getClient", &CommandRunner::get_client},
    {"listClients", &CommandRunner::list_clients},
    {"addClientRole", &CommandRunner::add_client_role},
    {"removeClientRole", &CommandRunner::remove_client_role},
    {"createGroup", &CommandRunner::create_group},
    {"modifyGroup", &CommandRunner::modify_group},
    {"deleteGroup", &CommandRunner::delete_group},
    {"getGroup", &CommandRunner::get_group},
    {"listGroups", &CommandRunner::list_groups},
    {"addGroupClient", &CommandRunner::add_group_client},
    {"removeGroupClient", &CommandRunner::remove_group_client},
    {"addGroupRole", &CommandRunner::add_group_role},
    {"removeGroupRole", &CommandRunner::remove_group_role},
    {"createRole", &CommandRunner::create_role},
    {"modifyRole", &CommandRunner::modify_role},
    {"deleteRole", &CommandRunner::delete_role},
    {"getRole", &CommandRunner::get_role},
    {"listRoles", &CommandRunner::list_roles},
    {"addRoleACL", &CommandRunner::add_role_acl},
    {"removeRoleACL", &CommandRunner::remove_role_acl},
}};

}  // namespace

void Result::fail(const std::string& error) {
  for (Json& response : responses) {
    response.erase("data");
    response.emplace("error", error);
  }
  *this = {.responses = std::move(responses)};
}

std::string Result::finish(const std::multimap<std::string, std::string>& addresses) {
  const auto add_connections = [&](Json& client) {
    if (const std::string* const name = text_in(client, client_noun.key)) {
      Json connections = Json::array();
      for (auto [next, end] = addresses.equal_range(*name); next != end; ++next) {
        connections.push_back({{"address", next->second}});
      }
      client["connections"] = std::move(connections);
    }
  };
  for (Json& response : responses) {
    if (const auto data = response.find("data"); data != response.end() && data->contains("client")) {
      add_connections((*data)["client"]);
    } else if (data != response.end() && data->contains("clients")) {
      std::for_each((*data)["clients"].begin(), (*data)["clients"].end(), add_connections);
    }
  }
  return to_json_text({{"responses", std::move(responses)}});
}

Result run_commands(const Data& data, std::string_view request, const HashPassword& hash_password) {
  return CommandRunner(data, hash_password).run(request);
}

}  // namespace ternmq::config::dynsec
