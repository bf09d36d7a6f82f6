#include "config/schema/canonical.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "base/text.hpp"
#include "config/schema/schema.hpp"
#include "config/validate/psk_file.hpp"

namespace ternmq::config {
namespace {

template <typename Item, typename Key = std::identity>
void make_set(std::vector<Item>& items, Key key = {}) {
  std::ranges::sort(items, {}, key);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

template <typename Owner>
void tidy(const Section<Owner>& section, Owner& owner, const Source& place = {}) {
  Owner defaults;
  section.for_each_field([&](const Field<Owner>& field) {
    const auto tidy_value = [&]<typename Pointer>(Pointer slot) {
      if (field.spec.needs_host) {
        const Pointer initial = std::get<Pointer>(field.slot(defaults));
        if constexpr (std::is_same_v<Pointer, Choice>) {
          *slot.index = *initial.index;
        } else {
          *slot = *initial;
        }
      } else if constexpr (std::is_same_v<Pointer, std::vector<std::string>*>) {
        if (!field.spec.is_ordered) {
          make_set(*slot);
        }
      } else if constexpr (std::is_same_v<Pointer, std::vector<Network>*>) {
        make_set(*slot, [](const Network& it) { return to_string(it); });
      } else if constexpr (std::is_same_v<Pointer, File*>) {
        *slot = slot->content.empty() ? File{} : File{std::string(field.spec.name), slot->content, place};
      }
    };
    std::visit(tidy_value, field.slot(owner));
  });
}

// Order does not matter within one list. A rule for both publish and subscribe is split in two.
void tidy(Rules& rules) {
  for (const Rule& rule : std::exchange(rules, {})) {
    for (const bool publish : {true, false}) {
      if (publish ? rule.publish : rule.subscribe) {
        rules.push_back({rule.effect, publish, !publish, rule.pattern});
      }
    }
  }
  make_set(rules, [](const Rule& it) { return std::tie(it.effect, it.publish, it.pattern); });
}

std::shared_ptr<const Policy> tidied(Policy policy) {
  std::erase_if(policy.by_identity, [](const auto& entry) { return entry.second.empty(); });
  for (auto& [identity, rules] : policy.by_identity) {
    tidy(rules);
  }
  for (Rules& rules : policy.by_role) {
    tidy(rules);
  }
  tidy(policy.anonymous);
  tidy(policy.everyone);
  return std::make_shared<Policy>(std::move(policy));
}

// Never empty, since a file without keys still chooses the kind of TLS.
std::string tidied_keys(const File& psk_file) {
  Report ignored;
  std::string text = "\n";
  for (const auto& [identity, key] : read_psk_file(psk_file, ignored)) {
    text += fmt::format("{}:{}\n", identity, to_hex(key));
  }
  return text;
}

}  // namespace

Config with_host_settings(Config packed, const Config& own) {
  const auto of_host = [](auto& it) {
    return std::tie(it.server.event_loop, it.server.gather_us, it.server.seccomp, it.server.user, it.server.pid_file,
                    it.server.control_socket, it.log.to_stderr, it.log.to_stdout, it.log.to_syslog, it.log.file,
                    it.log.syslog_facility, it.storage.directory, it.storage.key_file, it.storage.import_file,
                    it.storage.disk_percent_max, it.network, it.access.dynamic_security_file,
                    it.access.dynamic_security_password_file);
  };
  of_host(packed) = of_host(own);
  std::ranges::copy_if(own.listeners, std::back_inserter(packed.listeners),
                       [](const Listener& it) { return !it.path.empty() && !it.is_control; });
  return packed;
}

Config canonical(Config config) {
  for_each_single_section(config, [](const auto& section, auto& owner) { tidy(section, owner); });
  std::erase_if(config.listeners, [](const Listener& it) { return !it.path.empty(); });
  std::ranges::sort(config.listeners, {}, &Listener::port);
  std::map<std::shared_ptr<const Policy>, std::shared_ptr<const Policy>> replacements;
  for (Listener& listener : config.listeners) {
    listener.source = {fmt::format("the listener on port {}", listener.port)};
    listener.password_file = {};  // Its content is already in `accounts`.
    if (listener.psk_file.given()) {
      listener.psk_file.content = tidied_keys(listener.psk_file);
    }
    tidy(listener_section, listener, listener.source);
    if (listener.policy != nullptr) {
      auto& replacement = replacements[listener.policy];
      replacement = replacement != nullptr ? replacement : tidied(*listener.policy);
      listener.policy = replacement;
    }
  }
  std::ranges::sort(config.bridges, {}, &Bridge::name);
  for (Bridge& bridge : config.bridges) {
    bridge.source = {"the bridge " + quote(bridge.name)};
    tidy(bridge_section, bridge, bridge.source);
  }
  return config;
}

}  // namespace ternmq::config
