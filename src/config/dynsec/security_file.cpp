#include "config/dynsec/security_file.hpp"

#include <fmt/core.h>

#include "base/base64.hpp"
#include "base/text.hpp"
#include "config/dynsec/json_form.hpp"
#include "config/validate/password_file.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::config::dynsec {
namespace {

class FileReader {
 public:
  FileReader(const File& file, Report& report) : where_{file.path}, report_(report) {}

  Data read(const Json& root) {
    data_.change_index = number_in(root, "changeIndex").value_or(0);
    if (const Json* const access = member(root, "defaultACLAccess")) {
      std::ranges::transform(action_names, data_.default_access.begin(),
                             [&](std::string_view action) { return flag_in(*access, action).value_or(false); });
    }
    read_each(root, "roles", "rolename", data_.roles);
    read_each(root, "clients", "username", data_.clients);
    read_each(root, "groups", "groupname", data_.groups);
    if (const std::string* const name = text_in(root, "anonymousGroup"); exists(data_.groups, name, "anonymousGroup")) {
      data_.anonymous_group = *name;
    }
    return std::move(data_);
  }

 private:
  template <typename Item>
  void read_each(const Json& root, std::string_view list, std::string_view key, ByName<Item>& items) {
    if (member(root, list) != nullptr && !has_list(root, list)) {
      report_.error(where_, fmt::format("{} is not a list", list), "put its entries between [ and ]");
    }
    for (const Json& entry : list_in(root, list)) {
      const std::string* const name = text_in(entry, key);
      if (name == nullptr || name->empty()) {
        report_.warn(where_, fmt::format("an entry of {} has no {}, and is skipped", list, key), "give it one");
      } else if (const auto [item, is_new] = items.try_emplace(*name); is_new) {
        read_texts(entry, item->second.texts);
        read_entry(entry, *name, item->second);
      } else {
        report_.warn(where_, fmt::format("{} has {} twice, and the first counts", list, quote(*name)), "keep one");
      }
    }
  }

  template <typename Item>
  bool exists(const ByName<Item>& items, const std::string* name, std::string_view user) {
    const bool is_there = name != nullptr && items.contains(*name);
    if (name != nullptr && !is_there) {
      report_.warn(where_, fmt::format("{} names {}, which does not exist", quote(user), quote(*name)),
                   "correct the name");
    }
    return is_there;
  }

  Links roles_in(const Json& entry, const std::string& owner) {
    Links roles;
    for (const Json& role : list_in(entry, "roles")) {
      if (const std::string* const name = text_in(role, "rolename"); exists(data_.roles, name, owner)) {
        add_link(roles, {*name, priority_in(role)});
      }
    }
    return roles;
  }

  void read_entry(const Json& entry, const std::string& name, Role& role) {
    role.allows_wildcards = flag_in(entry, "allowwildcardsubs").value_or(true);
    role.acls = read_acls(entry);
    if (role.acls.size() != list_in(entry, "acls").size()) {
      report_.warn(where_, fmt::format("the role {} has an ACL that is skipped", quote(name)),
                   "give each ACL a known acltype and a topic, and do not repeat that pair");
    }
    for (const Acl& acl : role.acls) {
      if (mqtt::check_topic_filter(acl.topic) != nullptr) {
        report_.warn(where_,
                     fmt::format("the role {} has {}, which is not a topic filter", quote(name), quote(acl.topic)),
                     "+ and # must fill a whole level, and # must be last");
      }
    }
  }

  void read_entry(const Json& entry, const std::string& name, Client& client) {
    client.is_disabled = flag_in(entry, "disabled").value_or(false);
    if (const std::string* const client_id = text_in(entry, "clientid")) {
      client.client_id = *client_id;
    }
    client.roles = roles_in(entry, name);
    const std::string* const encoded = text_in(entry, "encoded_password");
    const std::string* const digest = text_in(entry, "password");
    const std::string* const salt = text_in(entry, "salt");
    if (encoded != nullptr) {
      client.password = parse_hash(*encoded);
    } else if (digest != nullptr && salt != nullptr) {
      client.password =
          parse_hash(fmt::format("$7${}${}${}", number_in(entry, "iterations").value_or(0), *salt, *digest));
    }
    const char* const fix = "set its password again with mosquitto_ctrl dynsec setClientPassword";
    if (client.password && !is_affordable(*client.password)) {
      report_.error(where_, fmt::format("the password hash of {} costs too much to check", quote(name)), fix);
    } else if (!client.password && (encoded != nullptr || digest != nullptr)) {
      report_.warn(where_, fmt::format("{} has no valid password hash and cannot log in", quote(name)), fix);
    }
  }

  void read_entry(const Json& entry, const std::string& name, Group& group) {
    group.roles = roles_in(entry, name);
    for (const Json& client : list_in(entry, "clients")) {
      if (const std::string* const user = text_in(client, "username"); exists(data_.clients, user, name)) {
        add_link(data_.clients[*user].groups, {name, priority_in(client)});
      }
    }
  }

  Source where_;
  Report& report_;
  Data data_;
};

// Mosquitto 2.0 reads only the first form.
Json with_password(Json client, const std::optional<PasswordHash>& hash) {
  if (hash && hash->scheme == PasswordHash::Scheme::pbkdf2_sha512) {
    client["password"] = encode_base64(hash->digest);
    client["salt"] = encode_base64(hash->salt);
    client["iterations"] = hash->rounds;
  } else if (hash) {
    client["encoded_password"] = to_string(*hash);
  }
  return client;
}

// An entry to a line, so that a large file is never held as one JSON value.
template <typename Item, typename ToJson>
void append_list(std::string& text, std::string_view key, const ByName<Item>& items, ToJson to_json) {
  text += fmt::format(",\n  \"{}\": [", key);
  for (std::string_view separator = "\n    "; const auto& [name, item] : items) {
    text.append(std::exchange(separator, ",\n    ")).append(to_json_text(to_json(name, item)));
  }
  text += "\n  ]";
}

}  // namespace

Data read_file(const File& file, Report& report) {
  if (file.content.find_first_not_of(" \t\r\n\xEF\xBB\xBF") == std::string::npos) {
    return {};
  }
  const auto root = parse_json(file.content);
  if (!root || !root->is_object()) {
    const auto before = std::string_view(file.content).substr(0, root ? 0 : std::max<std::size_t>(root.error(), 1) - 1);
    report.error({file.path, static_cast<std::uint32_t>(std::ranges::count(before, '\n') + 1)},
                 "this is not the JSON of dynamic security",
                 "look for a missing or extra comma, quote or bracket here; JSON has no comments");
    return {};
  }
  return FileReader(file, report).read(*root);
}

std::string write_file(const Data& data) {
  Json access = Json::object();
  for (std::size_t action = 0; action < action_names.size(); ++action) {
    access[std::string(action_names[action])] = data.default_access[action];
  }
  std::string text =
      fmt::format("{{\n  \"changeIndex\": {},\n  \"defaultACLAccess\": {}", data.change_index, to_json_text(access));
  if (!data.anonymous_group.empty()) {
    text += ",\n  \"anonymousGroup\": " + to_json_text(data.anonymous_group);
  }
  ByName<Links> members = members_by_group(data);
  append_list(text, "clients", data.clients,
              [](const std::string& name, const Client& it) { return with_password(json_of(name, it), it.password); });
  append_list(text, "groups", data.groups,
              [&](const std::string& name, const Group& it) { return json_of(name, it, members[name]); });
  append_list(text, "roles", data.roles, [](const std::string& name, const Role& it) { return json_of(name, it); });
  return text.append("\n}\n");
}

void load(FileSystem& files, Access& access, const Source& named_at, Report& report) {
  const std::string& path = access.dynamic_security_file;
  File file;
  if (files.exists(path)) {
    file = load_file(files, path, named_at, report);
  } else {
    report.warn(named_at, fmt::format("dynamic security's file {} does not exist", quote(path)),
                "check the path, or let the daemon create it at its start; until then nobody can log in through it");
  }
  access.dynamic_security = std::make_shared<const Snapshot>(read_file(file, report));
}

Data initial_data(PasswordHash admin_password) {
  using enum AclType;
  Data data{.default_access = {false, true, false, true}, .anonymous_group = "unauthenticated"};
  data.groups[data.anonymous_group] = {};
  const auto add_role = [&](const char* name, const char* topic, std::initializer_list<AclType> types) {
    for (const AclType type : types) {
      data.roles[name].acls.push_back({.type = type, .topic = topic, .allows = true});
    }
  };
  const auto everything = {send, receive, subscribe_pattern, unsubscribe_pattern};
  add_role("broker-admin", "$CONTROL/broker/#", everything);
  add_role("client", "#", everything);
  add_role("dynsec-admin", "$CONTROL/dynamic-security/#", everything);
  add_role("super-admin", "$CONTROL/#", everything);
  add_role("sys-notify", "$SYS/broker/connection/%c/state", {send});
  add_role("sys-observe", "$SYS/#", {receive, subscribe_pattern});
  add_role("topic-observe", "#", {receive, subscribe_pattern, unsubscribe_pattern});
  data.clients["admin"] = {.password = std::move(admin_password),
                           .roles = {{"super-admin"}, {"sys-observe"}, {"topic-observe"}}};
  return data;
}

}  // namespace ternmq::config::dynsec
