#include "ctl/import/imported_rules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::ctl {
namespace {

using config::Effect;
using config::Listener;
using config::Login;
using config::Policy;

// A rule for one direction: publish or subscribe.
struct Right {
  Effect effect{};
  bool publish = false;
  std::string pattern;

  auto operator<=>(const Right&) const = default;
};

using Rights = std::set<Right>;

void add(Rights& rights, const config::Rules& rules) {
  for (const config::Rule& rule : rules) {
    for (const bool publish : {true, false}) {
      if (publish ? rule.publish : rule.subscribe) {
        rights.insert({rule.effect, publish, rule.pattern});
      }
    }
  }
}

// A client's rights on this listener. With an empty name, the rights that all its clients share.
Rights rights_on(const Listener& listener, const std::string& name) {
  if (listener.policy == nullptr) {
    return {{Effect::allow, true, "#"}, {Effect::allow, false, "#"}, {Effect::allow, false, "$SYS/#"}};
  }
  Rights rights;
  add(rights, listener.policy->everyone);
  if (listener.login == Login::anonymous && !name.empty()) {
    std::erase_if(rights, [](const Right& it) { return it.pattern.contains(config::identity_mark); });
    add(rights, listener.policy->anonymous);
  } else if (const auto own = listener.policy->by_identity.find(name); own != listener.policy->by_identity.end()) {
    add(rights, own->second);
  }
  return rights;
}

bool takes_any_name(const Listener& listener) {
  return listener.login == Login::certificate || listener.login == Login::psk;
}

bool grants(const Rights& rights, const Right& wanted) {
  return rights.contains(wanted) || std::ranges::any_of(rights, [&](const Right& it) {
           return it.effect == Effect::allow && it.publish == wanted.publish &&
                  mqtt::covers(it.pattern, wanted.pattern);
         });
}

// The grants that all of them have, and the denies that any has.
Rights narrowest_of(const std::set<Rights>& choices) {
  Rights narrowest;
  for (const Rights& rights : choices) {
    std::ranges::copy_if(rights, std::inserter(narrowest, narrowest.end()), [&](const Right& right) {
      return right.effect == Effect::deny ||
             std::ranges::all_of(choices, [&](const Rights& it) { return grants(it, right); });
    });
  }
  return narrowest;
}

bool toml_can_write(std::string_view level) {
  return level != "*" && level != "**" && !level.contains(config::client_id_mark) && !level.contains('{') &&
         !level.contains("%u") && !level.contains("%c") && !level.contains(std::string{'$', config::identity_mark});
}

std::string with_text(std::string pattern, char mark, std::string_view text) {
  for (std::size_t at = pattern.find(mark); at != std::string::npos; at = pattern.find(mark, at)) {
    pattern.replace(at, 1, text);
  }
  return pattern;
}

class RuleImport {
 public:
  RuleImport(const std::vector<Listener>& listeners, const config::Source& whole,
             std::vector<config::Diagnostic>& warnings)
      : listeners_(listeners), whole_(whole), warnings_(warnings) {}

  std::vector<config::RuleEntry> run() {
    warn_of_differences();
    Rights common = common_rights();
    std::map<Rights, std::vector<std::string>> names_by_rights;
    for (const std::string& name : names()) {
      Rights own = rights_of(name);
      std::erase_if(own, [&](const Right& it) { return common.contains(it); });
      if (name.contains('*') && !own.empty()) {
        warn(fmt::format("TOML cannot name the user {}, so its grants are left out, and its denies apply to everyone",
                         quote(name)),
             "rename the user");
        std::ranges::copy_if(own, std::inserter(common, common.end()),
                             [](const Right& it) { return it.effect == Effect::deny; });
      } else if (!own.empty()) {
        names_by_rights[own].push_back(name);
      }
    }
    write(common, {});
    for (const auto& [rights, bound] : names_by_rights) {
      write(rights, bound);
    }
    return std::move(entries_);
  }

 private:
  void warn(const std::string& what, std::string fix) {
    if (warned_.insert(what).second) {
      warnings_.push_back({whole_, what, std::move(fix)});
    }
  }

  // A certificate can have any name, so the denies of its listener must apply to everyone.
  [[nodiscard]] Rights common_rights() const {
    std::set<Rights> choices;
    Rights for_certificates;
    for (const Listener& listener : listeners_) {
      const Rights& rights = *choices.insert(rights_on(listener, "")).first;
      if (takes_any_name(listener)) {
        for_certificates.insert(rights.begin(), rights.end());
      }
    }
    Rights common = narrowest_of(choices);
    std::erase_if(common, [&](const Right& right) {
      return right.effect == Effect::deny && !for_certificates.contains(right) &&
             !std::ranges::all_of(choices, [&](const Rights& it) { return it.contains(right); });
    });
    return common;
  }

  [[nodiscard]] std::set<std::string> names() const {
    std::set<std::string> all;
    const auto add_keys = [&](const auto& map) {
      std::ranges::for_each(map, [&](const auto& it) { all.insert(it.first); });
    };
    for (const Listener& listener : listeners_) {
      if (listener.login == Login::anonymous) {
        all.insert(listener.identity);
      } else if (listener.login == Login::password) {
        add_keys(*listener.accounts);
      }
      if (listener.policy != nullptr) {
        add_keys(listener.policy->by_identity);
      }
    }
    return all;
  }

  [[nodiscard]] bool may_log_in(const std::string& name, const Listener& listener) const {
    if (takes_any_name(listener)) {
      return std::ranges::none_of(
          listeners_, [&](const Listener& it) { return it.login == Login::anonymous && it.identity == name; });
    }
    return listener.login == Login::anonymous ? listener.identity == name : listener.accounts->contains(name);
  }

  // A user of an ACL keeps its rules even without an account, since it may get one later.
  [[nodiscard]] Rights rights_of(const std::string& name) const {
    std::set<Rights> choices;
    std::set<Rights> once_it_has_an_account;
    for (const Listener& listener : listeners_) {
      if (may_log_in(name, listener)) {
        choices.insert(rights_on(listener, name));
      } else if (listener.login == Login::password) {
        once_it_has_an_account.insert(rights_on(listener, name));
      }
    }
    return narrowest_of(choices.empty() ? once_it_has_an_account : choices);
  }

  void warn_of_differences() {
    const Policy* const first = listeners_.front().policy.get();
    for (const Listener& listener : listeners_) {
      const Policy* const policy = listener.policy.get();
      if (policy != first && (policy == nullptr || first == nullptr || *policy != *first)) {
        warn(
            "the listeners differ in their acl_file, and TOML has one list of rules: a name gets only what every "
            "listener that it can use allows, and a name that is not listed only what all allow",
            "check the rules, and add to them when you add an account or a certificate");
      }
      if (listener.login != Login::certificate && grants(rights_on(listener, ""), {Effect::allow, false, "$SYS/#"})) {
        warn("under TOML only a client with a certificate may read $SYS",
             "give the clients that read it a certificate");
      }
      if (policy == nullptr) {
        warn("with no acl_file all topics are open, but the rule # leaves out those that start with $",
             "add a [[rule]] for any that you use");
      } else {
        warn_of_acl(*policy, listener);
      }
    }
  }

  void warn_of_acl(const Policy& policy, const Listener& listener) {
    warn(
        "under TOML a subscription that is wider than the client's rights is refused, as is a will outside them; "
        "Mosquitto accepts both, and holds the messages back",
        "let such clients subscribe to what they may read");
    for (const config::Rule& rule : policy.everyone) {
      if (rule.effect == Effect::deny) {
        warn("under TOML a pattern's deny overrides a user's own grant",
             "check that no user needs a topic that a pattern denies");
      }
    }
    const auto reads_sys = [](const config::Rule& it) {
      return it.effect == Effect::allow && it.subscribe && it.pattern.starts_with("$SYS");
    };
    if (listener.login != Login::certificate &&
        (std::ranges::any_of(policy.anonymous, reads_sys) || std::ranges::any_of(policy.everyone, reads_sys) ||
         std::ranges::any_of(policy.by_identity,
                             [&](const auto& it) { return std::ranges::any_of(it.second, reads_sys); }))) {
      warn("under TOML only a client with a certificate may read $SYS", "give the clients that read it a certificate");
    }
  }

  // A grant that TOML cannot write is left out. In a deny, such a level becomes a +.
  std::optional<std::string> written(const Right& right) {
    const std::string original =
        quote(with_text(with_text(right.pattern, config::identity_mark, "%u"), config::client_id_mark, "%c"));
    std::vector<std::string_view> levels = split(right.pattern, '/');
    const bool is_exact = std::ranges::all_of(levels, toml_can_write);
    if (mqtt::split_shared(right.pattern)) {
      warn(fmt::format("the ACL's filter {} is left out: rules apply to what follows $share/NAME/", original),
           "remove the $share/NAME/ prefix");
      return std::nullopt;
    }
    if (!is_exact && right.effect == Effect::allow) {
      warn(fmt::format("TOML cannot write the ACL's filter {}, so that grant is left out", original),
           "grant the topics by name, or through {id}, which is the user's name");
      return std::nullopt;
    }
    std::ranges::replace_if(levels, std::not_fn(toml_can_write), "+");
    std::string pattern = with_text(fmt::format("{}", fmt::join(levels, "/")), config::identity_mark, "{id}");
    if (!is_exact) {
      warn(fmt::format("TOML cannot write the ACL's filter {}, so {} is denied instead", original, quote(pattern)),
           "narrow that rule if it denies too much");
    }
    return pattern;
  }

  void write(const Rights& rights, const std::vector<std::string>& bound) {
    for (const Effect effect : {Effect::allow, Effect::deny}) {
      config::RuleEntry entry{.effect = effect, .identities = bound};
      for (const Right& right : rights) {
        if (const auto pattern = right.effect == effect ? written(right) : std::nullopt) {
          (right.publish ? entry.publish : entry.subscribe).push_back(*pattern);
        }
      }
      if (!entry.publish.empty() || !entry.subscribe.empty()) {
        entries_.push_back(std::move(entry));
      }
    }
  }

  const std::vector<Listener>& listeners_;
  const config::Source& whole_;
  std::vector<config::Diagnostic>& warnings_;
  std::set<std::string> warned_;
  std::vector<config::RuleEntry> entries_;
};

}  // namespace

std::vector<config::RuleEntry> import_rules(const std::vector<Listener>& listeners, const config::Source& whole,
                                            std::vector<config::Diagnostic>& warnings) {
  return RuleImport(listeners, whole, warnings).run();
}

}  // namespace ternmq::ctl
