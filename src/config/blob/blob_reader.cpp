// Reads a blob's body. A correct digest does not show who wrote it, so every value is validated again.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "config/blob/blob_body.hpp"
#include "config/dynsec/security_file.hpp"
#include "config/schema/canonical.hpp"
#include "config/schema/schema.hpp"
#include "config/validate/bridge_rules.hpp"
#include "config/validate/networking.hpp"
#include "config/validate/password_file.hpp"
#include "mqtt/reader.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::config {
namespace {

using Text = std::string_view;

// An ordered list may repeat a tiny item, so a small input could otherwise take much memory.
constexpr std::size_t ordered_items_max = 256;

// Walks lists and records. The first failure sticks, and ends every walk.
class Walk {
 public:
  [[nodiscard]] const std::string& failure() const { return failure_; }

  void require(bool holds, Text subject, Text fault) {
    if (!holds && failure_.empty()) {
      failure_ = fmt::format("the configuration is invalid: {} {}", subject, fault);
    }
  }

  void unknown(Text what) {
    if (failure_.empty()) {
      failure_ = fmt::format("the configuration has {}, which this release does not know; use a newer one", what);
    }
  }

  void unknown_setting(Text where, Text name) {
    unknown("the setting " + quote(fmt::format("{}{}{}", where, where.empty() ? "" : ".", name)));
  }

  template <typename Visit>
  void list(Text subject, Text text, Visit visit) {
    for (mqtt::Reader in(to_bytes(text)); !in.empty() && failure_.empty();) {
      const Text item = to_text(in.take(in.u32()));
      require(in.failure() == nullptr, subject, "is cut short");
      if (failure_.empty()) {
        visit(item);
      }
    }
  }

  // Items must be strictly ascending. Without repeats, a small input cannot take much memory.
  template <typename Visit>
  void set(Text subject, Text text, Visit visit) {
    std::optional<Text> previous;
    list(subject, text, [&](Text item) {
      require(std::exchange(previous, item) < item, subject, "is out of order");
      visit(item);
    });
  }

  template <typename Visit>
  void record(Text subject, Text text, Visit visit) {
    std::optional<Text> name;
    bool awaits_value = false;
    list(subject, text, [&](Text item) {
      if (std::exchange(awaits_value, !awaits_value)) {
        visit(*name, item);
      } else {
        require(std::exchange(name, item) < item, subject, "is out of order");
      }
    });
    require(!awaits_value, subject, "has a name without a value");
  }

 private:
  std::string failure_;
};

struct Assignment {
  Walk& walk;
  const FieldSpec& spec;
  Text value;

  void operator()(bool* slot) const {
    walk.require(value == "true" || value == "false", spec.name, "is neither true nor false");
    *slot = value == "true";
  }

  template <std::unsigned_integral Number>
  void operator()(Number* slot) const {
    const auto number = parse_number<Number>(value);
    walk.require(number && *number >= spec.min && *number <= spec.max, spec.name,
                 fmt::format("is {}, not a number from {} to {}", quote(value), spec.min, spec.max));
    *slot = number.value_or(0);
  }

  void operator()(std::string* slot) const { *slot = value; }
  void operator()(File* slot) const { slot->content = value; }

  void operator()(std::vector<std::string>* slot) const {
    slot->clear();
    const auto add = [&](Text item) {
      walk.require(!spec.is_ordered || slot->size() < ordered_items_max, spec.name, "has too many entries");
      slot->emplace_back(item);
    };
    if (spec.is_ordered) {
      walk.list(spec.name, value, add);
    } else {
      walk.set(spec.name, value, add);
    }
  }

  void operator()(std::vector<Network>* slot) const {
    walk.set(spec.name, value, [&](Text item) {
      const auto network = parse_network(item);
      walk.require(network.has_value(), spec.name, "has an item that is not a network");
      slot->push_back(network.value_or(Network{}));
    });
  }

  void operator()(std::map<std::string, std::string>* slot) const {
    walk.record(spec.name, value, [&](Text key, Text item) { slot->emplace(key, item); });
  }

  void operator()(Choice slot) const {
    const auto names = spec.all_choices();
    const Text name = value == "true" || value == "false" ? spec.choice_for(value == "true") : value;
    if (const auto found = std::ranges::find(names, name); found != names.end()) {
      *slot.index = static_cast<std::uint8_t>(found - names.begin());
    } else {
      walk.unknown(fmt::format("{} = {}", spec.name, quote(value)));
    }
  }
};

template <typename Owner>
void assign(Walk& walk, const Section<Owner>& section, Owner& owner, Text name, Text value) {
  bool is_known = false;
  section.for_each_field([&](const Field<Owner>& field) {
    if (field.spec.name == name) {
      std::visit(Assignment{walk, field.spec, value}, field.slot(owner));
      is_known = true;
    }
  });
  if (!is_known) {
    walk.unknown_setting(section.name, name);
  }
}

Accounts read_accounts(Walk& walk, Text text) {
  Accounts accounts;
  walk.record("accounts", text, [&](Text name, Text written) {
    const auto hash = parse_hash(written);
    walk.require(hash && is_affordable(*hash), quote(name), "has no valid password hash");
    accounts.emplace(name, hash.value_or(PasswordHash{}));
  });
  return accounts;
}

Rules read_rules(Walk& walk, Text text) {
  Rules rules;
  walk.record("rules", text, [&](Text name, Text patterns) {
    const auto kind = std::ranges::find(rule_kinds, name, &RuleKind::name);
    if (kind == rule_kinds.end()) {
      walk.unknown_setting("rules", name);
      return;
    }
    walk.set(name, patterns, [&](Text pattern) {
      std::string filter(pattern);
      std::ranges::replace_if(filter, [](char c) { return c == identity_mark || c == client_id_mark; }, 'x');
      walk.require(mqtt::check_topic_filter(filter) == nullptr, quote(pattern), "is not a topic filter");
      rules.push_back({kind->effect, kind->publish, !kind->publish, std::string(pattern)});
    });
  });
  return rules;
}

Policy walk_policy(Walk& walk, Text text) {
  Policy policy;
  const auto read_identity = [&](Text name, Text rules) { policy.by_identity.emplace(name, read_rules(walk, rules)); };
  const auto read_role = [&](Text name, Text rules) {
    if (const auto role = std::ranges::find(role_names, name); role != role_names.end()) {
      policy.by_role[static_cast<std::size_t>(role - role_names.begin())] = read_rules(walk, rules);
    } else {
      walk.unknown("the role " + quote(name));
    }
  };
  walk.record("a policy", text, [&](Text name, Text value) {
    if (name == "anonymous" || name == "everyone") {
      (name == "anonymous" ? policy.anonymous : policy.everyone) = read_rules(walk, value);
    } else if (name == "identities") {
      walk.record(name, value, read_identity);
    } else if (name == "roles") {
      walk.record(name, value, read_role);
    } else {
      walk.unknown_setting("policy", name);
    }
  });
  return policy;
}

// The accounts or the policies, which listeners name by their index.
template <typename Entry>
class Shared {
 public:
  void read(Walk& walk, Text name, Text text, Entry (*read_entry)(Walk&, Text)) {
    walk.list(name, text, [&](Text item) {
      walk.require(entries_.size() < listeners_max, name, "has too many entries");
      entries_.push_back(std::make_shared<Entry>(read_entry(walk, item)));
    });
  }

  std::shared_ptr<const Entry> at(Walk& walk, Text name, Text written) const {
    const std::size_t index = parse_number<std::size_t>(written).value_or(SIZE_MAX);
    walk.require(index < entries_.size(), name, "refers to a missing entry");
    return index < entries_.size() ? entries_[index] : nullptr;
  }

 private:
  std::vector<std::shared_ptr<const Entry>> entries_;
};

// What the TOML and mosquitto.conf readers guarantee, and the broker relies on.
void check_listener(Walk& walk, const Listener& listener, const Config& config) {
  const Dialect dialect = config.dialect;
  const std::string subject = fmt::format("the listener on port {}", listener.port);
  const auto is_name = [](Text name) { return !name.empty() && name.size() <= UINT16_MAX && is_clean_utf8(name); };
  const bool is_plain = listener.transport == Transport::plain;
  walk.require(listener.login != Login::password || listener.accounts != nullptr, subject, "has no accounts");
  walk.require(listener.login != Login::certificate || (!is_plain && listener.require_certificate), subject,
               "uses certificate login, but does not require a certificate");
  const bool has_psk = !listener.psk_file.content.empty();
  walk.require(has_psk ? !is_plain && !listener.require_certificate : listener.login != Login::psk, subject,
               "cannot check pre-shared keys");
  walk.require(!listener.dynamic_security || config.access.dynamic_security != nullptr, subject,
               "uses dynamic security, which is missing");
  walk.require(!is_plain || !listener.allow_from.empty() || listener.allow_from_anywhere, subject, "has no allow_from");
  walk.require(dialect == Dialect::mosquitto ||
                   ((listener.policy != nullptr || listener.has_dynamic_rules()) && listener.login != Login::claimed),
               subject, "is open in a way that only a mosquitto.conf can ask for");
  walk.require(is_name(listener.identity) &&
                   std::ranges::all_of(listener.address_identities, [&](const auto& it) { return is_name(it.second); }),
               subject, "has a bad identity");
  walk.require(listener.assigned_id_prefix.size() <= id_prefix_bytes_max && is_clean_utf8(listener.assigned_id_prefix),
               subject, "has a bad prefix for client ids");
  walk.require(listener.path.empty(), subject, "has a path, but a unikernel has no Unix sockets");
  walk.require(listener.crl.content.empty() || (!is_plain && listener.require_certificate), subject,
               "has a CRL, but asks for no certificate");
  walk.require(listener.protocol != Protocol::http || listener.login == Login::anonymous, subject,
               "serves HTTP, but has a login");
  walk.require(dialect == Dialect::mosquitto || !is_wide_open(listener.proxy_from), subject,
               "trusts the whole internet as a proxy");
  const std::string& secret = listener.jwt_secret.content;
  const bool has_one_key = listener.jwt_keys.content.empty() ? secret.size() >= jwt_secret_bytes_min : secret.empty();
  walk.require(listener.login != Login::jwt || (has_one_key && !listener.jwt_identity_claim.empty()), subject,
               "cannot check tokens");
}

void read_listeners(Walk& walk, Text text, const Shared<Accounts>& accounts, const Shared<Policy>& policies,
                    Config& config) {
  walk.list("listeners", text, [&](Text item) {
    walk.require(config.listeners.size() < listeners_max, "listeners", "has too many entries");
    Listener& listener = config.listeners.emplace_back();
    walk.record("a listener", item, [&](Text name, Text value) {
      if (name == "accounts") {
        listener.accounts = accounts.at(walk, name, value);
      } else if (name == "policy") {
        listener.policy = policies.at(walk, name, value);
      } else {
        assign(walk, listener_section, listener, name, value);
      }
    });
    check_listener(walk, listener, config);
  });
  walk.require(!config.listeners.empty(), "it", "has no listener");
}

void read_bridge(Walk& walk, Text text, Bridge& bridge) {
  walk.record("a bridge", text, [&](Text name, Text value) {
    if (name != "topics") {
      assign(walk, bridge_section, bridge, name, value);
      return;
    }
    walk.list(name, value, [&](Text item) {
      walk.require(bridge.topics.size() < bridge_topics_max, name, "has too many entries");
      BridgeTopic& topic = bridge.topics.emplace_back();
      walk.record("a bridge's topic", item,
                  [&](Text key, Text written) { assign(walk, bridge_topic_section, topic, key, written); });
    });
  });
}

// Runs the checks of the TOML and mosquitto.conf readers, which must find no error and no default to fill in.
void check_like_text_readers(Walk& walk, const Config& config) {
  Report report;
  for (const Bridge& bridge : config.bridges) {
    Bridge completed = bridge;
    complete_bridge(completed, KeyLocations(bridge.source), report);
    for (const BridgeTopic& topic : bridge.topics) {
      check_bridge_topic(topic, bridge.source, report);
    }
    walk.require(completed == bridge, bridge.source.file, "lacks a port, a client id or a topic for notifications");
  }
  check_bridges_together(config.bridges, report);
  for (const Listener& listener : config.listeners) {
    check_mount_point(listener.mount_point, listener.source, report);
  }
  Access access = config.access;
  complete_management_keys(access, KeyLocations(Source{}), report);
  walk.require(access == config.access, "management_keys", "has upper-case digits");
  for (const Diagnostic& error : report.errors) {
    walk.require(false, "in its settings,", error.what);
  }
}

void read_section_or_field(Walk& walk, Config& config, Text name, Text value) {
  bool is_section = false;
  for_each_single_section(config, [&](const auto& section, auto& owner) {
    if (section.name == name) {
      walk.record(name, value, [&](Text key, Text item) { assign(walk, section, owner, key, item); });
      is_section = true;
    }
  });
  if (!is_section) {
    assign(walk, root_section, config, name, value);
  }
}

// The defaults of that format version, which its bodies leave out.
Config defaults_of(std::uint32_t version) {
  Config config;
  if (version == 1) {
    config.limits.queued_messages_max = 1'000'000;
    config.limits.queued_bytes_max = 256 * mib;
    config.access.roles_from_certificates = RolesFrom::any_ca;
  }
  return config;
}

}  // namespace

std::optional<Policy> read_policy(std::string_view text) {
  Walk walk;
  Policy policy = walk_policy(walk, text);
  return walk.failure().empty() ? std::optional(std::move(policy)) : std::nullopt;
}

std::expected<Config, std::string> read_body(std::string_view body, std::uint32_t version) {
  Walk walk;
  Config config = defaults_of(version);
  Shared<Accounts> accounts;
  Shared<Policy> policies;
  Report report;
  Text listeners;
  walk.record("its body", body, [&](Text name, Text value) {
    if (name == "accounts") {
      accounts.read(walk, name, value, read_accounts);
    } else if (name == "policies") {
      policies.read(walk, name, value, walk_policy);
    } else if (name == "dynamic_security") {
      config.access.dynamic_security =
          std::make_shared<const dynsec::Snapshot>(dynsec::read_file({.content = std::string(value)}, report));
      walk.require(report.errors.empty(), name, "cannot be read");
    } else if (name == "listeners") {
      listeners = value;
    } else if (name == "bridges") {
      walk.list(name, value, [&](Text item) {
        walk.require(config.bridges.size() < bridges_max, name, "has too many entries");
        read_bridge(walk, item, config.bridges.emplace_back());
      });
    } else {
      read_section_or_field(walk, config, name, value);
    }
  });
  read_listeners(walk, listeners, accounts, policies, config);

  complete_network(config.network, KeyLocations(Source{}), {}, report);
  for (const Diagnostic& error : report.errors) {
    walk.require(false, "in its network,", error.what);
  }
  config = canonical(std::move(config));
  check_like_text_readers(walk, config);
  if (!walk.failure().empty()) {
    return std::unexpected(walk.failure());
  }
  return config;
}

}  // namespace ternmq::config
