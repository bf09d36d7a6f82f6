#include "ctl/support/describe.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "base/text.hpp"
#include "config/dynsec/snapshot.hpp"
#include "config/schema/schema.hpp"
#include "ctl/support/authority.hpp"
#include "tls/crypto/pem.hpp"

namespace ternmq::ctl {
namespace {

using config::Listener;
using Texts = std::vector<std::string>;

// Like `quote`, but never truncates.
std::string quote_whole(std::string_view text) {
  std::string inside;
  while (!text.empty()) {
    std::size_t size = std::min<std::size_t>(text.size(), 32);
    while (size < std::min<std::size_t>(text.size(), 36) && (text[size] & 0xC0) == 0x80) {  // Inside a character.
      ++size;
    }
    const std::string piece = quote(text.substr(0, size));
    inside += piece.substr(1, piece.size() - 2);
    text.remove_prefix(size);
  }
  return '"' + inside + '"';
}

template <typename Items, typename Show>
std::string joined(const Items& items, Show show) {
  Texts texts;
  for (const auto& item : items) {
    texts.push_back(show(item));
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

std::string name_of(const X509_NAME* name) {
  const tls::Owned<BIO> text(BIO_new(BIO_s_mem()));
  require(X509_NAME_print_ex(text.get(), name, 0, XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB) >= 0);
  return quote_whole(tls::text_of(*text));
}

std::string summary_of(const X509& certificate) {
  std::array<std::uint8_t, 32> digest{};
  require(X509_digest(&certificate, EVP_sha256(), digest.data(), nullptr) == 1);
  std::tm end{};
  const bool has_end = ASN1_TIME_to_tm(X509_get0_notAfter(&certificate), &end) == 1;
  return fmt::format(R"({{ subject = {}, issuer = {}, expires = {}, sha256 = "{}" }})",
                     name_of(X509_get_subject_name(&certificate)), name_of(X509_get_issuer_name(&certificate)),
                     has_end ? fmt::format("{:%F}", end) : R"("unreadable")", to_hex(digest));
}

struct Value {
  const config::FieldSpec& spec;

  std::string operator()(const std::integral auto* value) const { return fmt::format("{}", *value); }
  std::string operator()(const std::string* value) const { return quote_whole(*value); }
  std::string operator()(config::Choice choice) const { return quote(spec.all_choices()[*choice.index]); }
  std::string operator()(const Texts* value) const { return "[" + joined(*value, quote_whole) + "]"; }

  std::string operator()(const std::vector<Network>* value) const {
    return "[" + joined(*value, [](const Network& it) { return quote(to_string(it)); }) + "]";
  }

  std::string operator()(const std::map<std::string, std::string>* value) const {
    const auto entry = [](const auto& it) { return quote_whole(it.first) + " = " + quote_whole(it.second); };
    return "{ " + joined(*value, entry) + " }";
  }

  // Whatever is not a certificate counts as a secret.
  std::string operator()(const config::File* value) const {
    const auto certificates = tls::read_certificates(value->content);
    if (!certificates || spec.name == "password" || spec.name == "jwt_secret") {
      return value->given() ? R"x("(hidden)")x" : "";
    }
    std::string text = "[\n";
    for (const tls::Owned<X509>& certificate : *certificates) {
      text += fmt::format("  {},\n", summary_of(*certificate));
    }
    return text + "]";
  }
};

template <typename Owner>
std::string lines_of(const config::Section<Owner>& section, Owner& owner) {
  Owner defaults;
  std::string text;
  section.for_each_field([&](const config::Field<Owner>& field) {
    const std::string value = std::visit(Value{field.spec}, field.slot(owner));
    const bool is_always_shown = field.spec.name == "transport" || field.spec.name == "login";
    if (is_always_shown || (!field.spec.is_hidden && value != std::visit(Value{field.spec}, field.slot(defaults)))) {
      text += fmt::format("{} = {}\n", field.spec.name, value);
    }
  });
  return text;
}

std::string describe_listener(Listener& listener) {
  std::string text = "\n[[listener]]\n" + lines_of(config::listener_section, listener);
  if (listener.accounts != nullptr) {
    text += fmt::format("accounts = [{}]  # Their password hashes are hidden.\n",
                        joined(*listener.accounts, [](const auto& it) { return quote_whole(it.first); }));
  }
  return listener.policy != nullptr || listener.has_dynamic_rules()
             ? text
             : text + "# It has no rules, so every client may use every topic.\n";
}

std::string describe_bridge(config::Bridge& bridge) {
  std::string text = "\n[[bridge]]\n" + lines_of(config::bridge_section, bridge);
  for (config::BridgeTopic& topic : bridge.topics) {
    text += "\n[[bridge.topic]]\n" + lines_of(config::bridge_topic_section, topic);
  }
  return text;
}

std::string written_pattern(const config::Rule& rule) {
  std::string text;
  for (const char c : rule.pattern) {
    if (c == config::identity_mark || c == config::client_id_mark) {
      text += c == config::identity_mark ? "{id}" : "{client_id}";
    } else {
      text += c;
    }
  }
  return quote_whole(text);
}

// `bound` holds the TOML lines that select the clients to which the rules apply.
std::string describe_rules(const config::Rules& rules, const std::string& bound) {
  std::string text;
  for (const config::Effect effect : {config::Effect::allow, config::Effect::deny}) {
    std::string topics;
    for (const bool publish : {true, false}) {
      config::Rules matching = rules;
      std::erase_if(matching, [&](const config::Rule& it) { return it.effect != effect || it.publish != publish; });
      if (!matching.empty()) {
        topics += fmt::format("{} = [{}]\n", publish ? "publish" : "subscribe", joined(matching, written_pattern));
      }
    }
    if (!topics.empty()) {
      text +=
          fmt::format("\n[[rule]]\n{}{}{}", bound, effect == config::Effect::deny ? "effect = \"deny\"\n" : "", topics);
    }
  }
  return text;
}

std::string describe_policy(const config::Policy& policy, const std::string& ports) {
  std::string text = describe_rules(policy.everyone, ports);
  text += describe_rules(policy.anonymous, ports + "anonymous = true\n");
  for (std::size_t role = 0; role < config::role_names.size(); ++role) {
    text += describe_rules(policy.by_role[role], fmt::format("{}roles = [\"{}\"]\n", ports, config::role_names[role]));
  }
  for (const auto& [identity, rules] : policy.by_identity) {
    text += describe_rules(rules, fmt::format("{}identities = [{}]\n", ports, quote_whole(identity)));
  }
  return text;
}

// Each policy once, with its ports unless all listeners share it.
std::string describe_policies(const std::vector<Listener>& listeners) {
  std::string text;
  for (const Listener& listener : listeners) {
    std::vector<std::uint32_t> ports;
    for (const Listener& other : listeners) {
      if (other.policy == listener.policy) {
        ports.push_back(other.port);
      }
    }
    if (listener.policy != nullptr && ports.front() == listener.port) {
      text += describe_policy(*listener.policy, ports.size() == listeners.size()
                                                    ? ""
                                                    : fmt::format("ports = [{}]\n", fmt::join(ports, ", ")));
    }
  }
  return text;
}

}  // namespace

std::string describe(config::Config config) {
  std::string text = lines_of(config::root_section, config);
  config::for_each_single_section(config, [&](const auto& section, auto& owner) {
    if (const std::string lines = lines_of(section, owner); !lines.empty()) {
      text += fmt::format("\n[{}]\n{}", section.name, lines);
    }
  });
  if (const auto& security = config.access.dynamic_security) {
    text += fmt::format("\n# Dynamic security has {} clients, {} groups and {} roles.\n",
                        security->data().clients.size(), security->data().groups.size(), security->data().roles.size());
  }
  for (Listener& listener : config.listeners) {
    text += describe_listener(listener);
  }
  for (config::Bridge& bridge : config.bridges) {
    text += describe_bridge(bridge);
  }
  return text + describe_policies(config.listeners);
}

}  // namespace ternmq::ctl
