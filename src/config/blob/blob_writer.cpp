// Writes a blob's body, field by field, as the schema says.
#include <fmt/core.h>

#include <algorithm>

#include "config/blob/blob_body.hpp"
#include "config/dynsec/security_file.hpp"
#include "config/schema/canonical.hpp"
#include "config/schema/schema.hpp"
#include "config/validate/password_file.hpp"

namespace ternmq::config {
namespace {

using List = std::vector<std::string>;
using Record = std::map<std::string, std::string>;

void append_item(std::string& out, std::string_view item) {
  append_u32(out, item.size());
  out += item;
}

std::string encode(const List& list) {
  std::string out;
  for (const std::string& item : list) {
    append_item(out, item);
  }
  return out;
}

std::string encode(const Record& record) {
  std::string out;
  for (const auto& [name, value] : record) {
    append_item(out, name);
    append_item(out, value);
  }
  return out;
}

void add_unless_empty(Record& record, std::string_view name, std::string value) {
  if (!value.empty()) {
    record.emplace(name, std::move(value));
  }
}

struct Encoding {
  const FieldSpec& spec;

  std::string operator()(const std::integral auto* value) const { return fmt::format("{}", *value); }
  std::string operator()(const std::string* value) const { return *value; }
  std::string operator()(const List* value) const { return encode(*value); }
  std::string operator()(const Record* value) const { return encode(*value); }
  std::string operator()(const File* value) const { return value->content; }
  std::string operator()(Choice choice) const {
    const std::string_view name = spec.all_choices()[*choice.index];
    const bool is_true = name == spec.choice_for(true);
    return is_true || name == spec.choice_for(false) ? (*this)(&is_true) : std::string(name);
  }
  std::string operator()(const std::vector<Network>* value) const {
    List list;
    for (const Network& network : *value) {
      list.push_back(to_string(network));
    }
    return encode(list);
  }
};

template <typename Owner>
Record record_of(const Section<Owner>& section, Owner& owner) {
  Owner defaults;
  Record record;
  section.for_each_field([&](const Field<Owner>& field) {
    std::string value = std::visit(Encoding{field.spec}, field.slot(owner));
    if (value != std::visit(Encoding{field.spec}, field.slot(defaults))) {
      record.emplace(field.spec.name, std::move(value));
    }
  });
  return record;
}

std::string encode(const Accounts& accounts) {
  Record record;
  for (const auto& [name, hash] : accounts) {
    record.emplace(name, to_string(hash));
  }
  return encode(record);
}

std::string encode(const Rules& rules) {
  Record record;
  for (const RuleKind& kind : rule_kinds) {
    List patterns;
    for (const Rule& rule : rules) {
      if (rule.effect == kind.effect && (kind.publish ? rule.publish : rule.subscribe)) {
        patterns.push_back(rule.pattern);
      }
    }
    std::ranges::sort(patterns);
    patterns.erase(std::ranges::unique(patterns).begin(), patterns.end());
    add_unless_empty(record, kind.name, encode(patterns));
  }
  return encode(record);
}

std::string encode(const Policy& policy) {
  Record identities;
  for (const auto& [identity, rules] : policy.by_identity) {
    add_unless_empty(identities, identity, encode(rules));
  }
  Record roles;
  for (std::size_t role = 0; role < role_names.size(); ++role) {
    add_unless_empty(roles, role_names[role], encode(policy.by_role[role]));
  }
  Record record;
  add_unless_empty(record, "anonymous", encode(policy.anonymous));
  add_unless_empty(record, "everyone", encode(policy.everyone));
  add_unless_empty(record, "identities", encode(identities));
  add_unless_empty(record, "roles", encode(roles));
  return encode(record);
}

std::string encode(Bridge& bridge) {
  List topics;
  for (BridgeTopic& topic : bridge.topics) {
    topics.push_back(encode(record_of(bridge_topic_section, topic)));
  }
  Record record = record_of(bridge_section, bridge);
  record.emplace("topics", encode(topics));
  return encode(record);
}

// Listeners with equal accounts or policies share one entry.
std::string index_in(List& shared, std::string entry) {
  const auto index = static_cast<std::size_t>(std::ranges::find(shared, entry) - shared.begin());
  if (index == shared.size()) {
    shared.push_back(std::move(entry));
  }
  return fmt::format("{}", index);
}

}  // namespace

void append_u32(std::string& out, std::size_t number) {
  for (const unsigned shift : {24U, 16U, 8U, 0U}) {
    out += static_cast<char>(number >> shift);
  }
}

std::string write_body(const Config& config) {
  Config tidy = canonical(config);
  Record root = record_of(root_section, tidy);
  for_each_single_section(tidy, [&](const auto& section, auto& owner) {
    add_unless_empty(root, section.name, encode(record_of(section, owner)));
  });
  List listeners;
  List accounts;
  List policies;
  for (Listener& listener : tidy.listeners) {
    Record record = record_of(listener_section, listener);
    if (listener.accounts != nullptr) {
      record.emplace("accounts", index_in(accounts, encode(*listener.accounts)));
    }
    if (listener.policy != nullptr) {
      record.emplace("policy", index_in(policies, encode(*listener.policy)));
    }
    listeners.push_back(encode(record));
  }
  List bridges;
  for (Bridge& bridge : tidy.bridges) {
    bridges.push_back(encode(bridge));
  }
  add_unless_empty(root, "accounts", encode(accounts));
  add_unless_empty(root, "bridges", encode(bridges));
  if (tidy.access.dynamic_security != nullptr) {
    root.emplace("dynamic_security", dynsec::write_file(tidy.access.dynamic_security->data()));
  }
  add_unless_empty(root, "listeners", encode(listeners));
  add_unless_empty(root, "policies", encode(policies));
  return encode(root);
}

std::string write_policy(const Policy& policy) { return encode(policy); }

std::string write_sealing_body(Config config) {
  config.limits = {};  // They are fitted to the machine, so they change with its size.
  config.log = {};
  config.server = {};
  if (!config.access.dynamic_security_file.empty()) {  // The broker itself changes that file.
    config.access.dynamic_security = nullptr;
  }
  if (config.access.roles_from_certificates == RolesFrom::any_ca) {  // Version 1 left it out, as its default.
    config.access.roles_from_certificates = Access{}.roles_from_certificates;
  }
  for (Listener& listener : config.listeners) {
    if (std::exchange(listener.is_persistent_by_default, false)) {
      listener.persistent_sessions = false;
    }
  }
  return write_body(config);
}

}  // namespace ternmq::config
