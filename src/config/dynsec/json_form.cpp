#include "config/dynsec/json_form.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"

namespace ternmq::config::dynsec {
namespace {

constexpr std::int64_t priority_max = 100'000;

// Runs before the text is parsed into a value: copying a value recurses, and finding a key scans.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the parser is a template, and calls these by name.
struct ShapeCheck : nlohmann::detail::json_sax_acceptor<Json> {
  static constexpr std::size_t depth_max = 16;
  static constexpr std::size_t keys_max = 256;

  bool start_object(std::size_t /*size*/) {
    key_counts.push_back(0);
    return key_counts.size() <= depth_max;
  }
  bool end_object() {
    key_counts.pop_back();
    return true;
  }
  bool start_array(std::size_t size) { return start_object(size); }
  bool end_array() { return end_object(); }
  bool key(std::string& /*name*/) { return ++key_counts.back() <= keys_max; }
  bool parse_error(std::size_t position, const std::string& /*token*/, const nlohmann::detail::exception& /*error*/) {
    fault_at = position;
    return false;
  }

  std::vector<std::size_t> key_counts;
  std::size_t fault_at = 0;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

Json named(const char* key, const std::string& name, const Texts& texts) {
  Json json = Json::object();
  json[key] = name;
  if (texts.name) {
    json["textname"] = *texts.name;
  }
  if (texts.description) {
    json["textdescription"] = *texts.description;
  }
  return json;
}

}  // namespace

std::expected<Json, std::size_t> parse_json(std::string_view text) {
  // Json::sax_parse would also link the readers of five binary formats, and the maths library with them.
  using Input = decltype(nlohmann::detail::input_adapter(text));
  ShapeCheck check;
  if (!nlohmann::detail::parser<Json, Input>(nlohmann::detail::input_adapter(text)).sax_parse(&check)) {
    return std::unexpected(check.fault_at);
  }
  return Json::parse(text, nullptr, /*allow_exceptions=*/false);
}

bool is_same_word(std::string_view one, std::string_view other) {
  return std::ranges::equal(one, other, [](char a, char b) { return to_lower(a) == to_lower(b); });
}

std::optional<std::size_t> find_word(std::span<const std::string_view> words, const std::string* word) {
  for (std::size_t at = 0; word != nullptr && at < words.size(); ++at) {
    if (is_same_word(words[at], *word)) {
      return at;
    }
  }
  return std::nullopt;
}

const Json* member(const Json& object, std::string_view key) {
  if (const auto* const members = object.get_ptr<const Json::object_t*>()) {
    for (const auto& [name, value] : *members) {
      if (is_same_word(name, key)) {
        return &value;
      }
    }
  }
  return nullptr;
}

const std::string* text_in(const Json& object, std::string_view key) {
  const Json* const value = member(object, key);
  return value != nullptr ? value->get_ptr<const std::string*>() : nullptr;
}

std::optional<bool> flag_in(const Json& object, std::string_view key) {
  const Json* const value = member(object, key);
  return value != nullptr && value->is_boolean() ? std::optional(value->get<bool>()) : std::nullopt;
}

std::optional<std::int64_t> number_in(const Json& object, std::string_view key) {
  constexpr double exact_max = 9e15;
  const Json* const value = member(object, key);
  if (value == nullptr || !value->is_number()) {
    return std::nullopt;
  }
  return static_cast<std::int64_t>(std::clamp(value->get<double>(), -exact_max, exact_max));
}

bool has_list(const Json& object, std::string_view key) {
  const Json* const value = member(object, key);
  return value != nullptr && value->is_array();
}

std::span<const Json> list_in(const Json& object, std::string_view key) {
  return has_list(object, key) ? *member(object, key)->get_ptr<const Json::array_t*>() : std::span<const Json>{};
}

int priority_in(const Json& object, int otherwise) {
  return static_cast<int>(std::clamp(number_in(object, "priority").value_or(otherwise), -priority_max, priority_max));
}

void read_texts(const Json& object, Texts& texts) {
  if (const std::string* const name = text_in(object, "textname")) {
    texts.name = *name;
  }
  if (const std::string* const description = text_in(object, "textdescription")) {
    texts.description = *description;
  }
}

std::vector<Acl> read_acls(const Json& role) {
  std::vector<Acl> acls;
  std::set<std::pair<std::size_t, std::string_view>> seen;
  for (const Json& acl : list_in(role, "acls")) {
    const auto type = find_word(acl_type_names, text_in(acl, "acltype"));
    const std::string* const topic = text_in(acl, "topic");
    if (type && topic != nullptr && !topic->empty() && seen.emplace(*type, *topic).second) {
      acls.push_back({static_cast<AclType>(*type), *topic, priority_in(acl, 0), flag_in(acl, "allow").value_or(false)});
    }
  }
  sort_acls(acls);
  return acls;
}

void sort_acls(std::vector<Acl>& acls) {
  // std::stable_sort needs more of the C++ runtime than the unikernel has.
  std::multimap<std::pair<AclType, int>, Acl> sorted;
  for (Acl& acl : acls) {
    const std::pair order(acl.type, -acl.priority);
    sorted.emplace(order, std::move(acl));
  }
  std::ranges::transform(sorted, acls.begin(), [](auto& it) { return std::move(it.second); });
}

void add_link(Links& links, Link link) {
  if (std::ranges::count(links, link.name, &Link::name) != 0) {
    return;
  }
  const auto rank = [](const Link& it) { return std::pair<int, std::string_view>(-it.priority, it.name); };
  const auto place = std::ranges::lower_bound(links, rank(link), {}, rank);
  links.insert(place, std::move(link));
}

ByName<Links> members_by_group(const Data& data) {
  ByName<Links> members;
  for (const auto& [name, client] : data.clients) {
    for (const Link& group : client.groups) {
      members[group.name].push_back({name, group.priority});
    }
  }
  return members;
}

Json json_of(const Links& links, const char* key) {
  Json list = Json::array();
  for (const Link& link : links) {
    Json& item = list.emplace_back(named(key, link.name, {}));
    if (link.priority != Link::no_priority) {
      item["priority"] = link.priority;
    }
  }
  return list;
}

Json json_of(const std::string& name, const Client& client) {
  Json json = named("username", name, client.texts);
  if (!client.client_id.empty()) {
    json["clientid"] = client.client_id;
  }
  if (client.is_disabled) {
    json["disabled"] = true;
  }
  json["roles"] = json_of(client.roles, "rolename");
  return json;
}

Json json_of(const std::string& name, const Group& group, const Links& members) {
  Json json = named("groupname", name, group.texts);
  json["roles"] = json_of(group.roles, "rolename");
  json["clients"] = json_of(members, "username");
  return json;
}

Json json_of(const std::string& name, const Role& role) {
  Json json = named("rolename", name, role.texts);
  json["allowwildcardsubs"] = role.allows_wildcards;
  Json& acls = json["acls"] = Json::array();
  for (const Acl& acl : role.acls) {
    acls.push_back({{"acltype", acl_type_names[std::to_underlying(acl.type)]},
                    {"topic", acl.topic},
                    {"priority", acl.priority},
                    {"allow", acl.allows}});
  }
  return json;
}

}  // namespace ternmq::config::dynsec
