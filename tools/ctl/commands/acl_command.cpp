// ternmq-ctl acl explain: runs the broker's own access check, and prints its reasons.
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "base/text.hpp"
#include "broker/auth/authorizer.hpp"
#include "config/load.hpp"
#include "config/model/rights.hpp"
#include "config/validate/strict_rules.hpp"
#include "ctl/commands/commands.hpp"
#include "ctl/support/terminal.hpp"
#include "daemon/os/host_files.hpp"
#include "mqtt/topic.hpp"
#include "tls/auth/own_authority.hpp"
#include "tls/crypto/pem.hpp"

namespace ternmq::ctl {
namespace {

using config::Dialect;
using config::Login;
using config::Role;

void check_operands(const ExplainCommand& command) {
  for (const std::string& name : {command.topic, command.identity, command.client_id}) {
    if (name.size() > UINT16_MAX || !is_clean_utf8(name)) {
      throw std::runtime_error(quote(name) + " must be at most 65535 bytes of UTF-8 without control characters");
    }
  }
  if (const mqtt::Violation* const fault = mqtt::check_topic_filter(command.topic)) {
    throw std::runtime_error(
        fmt::format("{} is neither a topic name nor a filter: {}", quote(command.topic), fault->text));
  }
}

std::string tabulate_verdicts(const config::Config& config, const broker::Actor& actor, std::string_view topic) {
  broker::Authorizer access(config);
  Table table;
  const auto add = [&](std::string_view action, const broker::Verdict& verdict) {
    const std::string rule =
        verdict.rule != nullptr
            ? ": " + as_written(*verdict.rule,
                                config.listeners[actor.listener].dynamic_security ? Dialect::mosquitto : config.dialect,
                                action == "publish")
            : "";
    table.add({fmt::format("  {}", action), verdict.allows ? "allowed" : "refused", std::string(verdict.why) + rule});
  };
  const auto shared = mqtt::split_shared(topic);
  const std::string_view filter = shared ? shared->filter : topic;
  if (!mqtt::has_wildcard(topic)) {
    add("publish", access.check_publish(actor, topic));
  }
  add("subscribe", access.check_subscribe(actor, filter, topic));
  if (mqtt::has_wildcard(filter)) {
    return table.str() + "  Delivery is checked for each message's topic; give a topic name to see that.\n";
  }
  add("receive", access.check_receive(actor, filter));
  return table.str();
}

bool has_own_authority(const config::Listener& listener) {
  const auto authorities = tls::read_certificates(listener.client_ca.content);
  return authorities && std::ranges::any_of(*authorities, [](const auto& it) { return tls::is_own_authority(*it); });
}

// The requested role, unless it must come from a certificate's organizational unit and this listener ignores those.
Role role_to_explain(const ExplainCommand& command, const config::Access& access, const config::Listener& listener) {
  const Role listed = role_of(access, command.identity);
  const bool is_from_unit = command.role == Role::service || command.role == Role::operator_role;
  return is_from_unit && !counts_units(access, has_own_authority(listener)) ? listed : command.role.value_or(listed);
}

std::string explain(const ExplainCommand& command, const config::Config& config, ListenerIndex index) {
  const config::Listener& listener = config.listeners[index];
  const std::string place = config::place_of(listener);
  const bool is_anonymous = listener.login == Login::anonymous;
  const std::string& identity = is_anonymous ? listener.identity : command.identity;
  if (identity.empty() && (!listener.allow_anonymous || listener.login == Login::certificate)) {
    return fmt::format("On {}, every client has an identity; name one with --identity.\n", place);
  }
  const bool has_certificate = listener.login == Login::certificate;
  const Role role = has_certificate ? role_to_explain(command, config.access, listener) : Role::device;
  std::string who = identity.empty() ? "a client without a name" : quote(identity);
  if (config.dialect == Dialect::ternmq) {
    who += fmt::format(" in the role {}", config::role_names[std::to_underlying(role)]);
  }
  std::string text = fmt::format("On {}, {} {}:\n", place, is_anonymous ? "where every client is" : "for", who);
  text += tabulate_verdicts(config, {identity, command.client_id, index, role, has_certificate}, command.topic);
  if (const Role asked = command.role.value_or(role); asked != role && has_certificate) {
    text += fmt::format("  A certificate's organizational unit gives no role here; {}.\n",
                        config::advice_on_unit(asked, identity));
  } else if (asked != role) {
    text += "  Other roles need a client certificate, and this listener does not log in by certificate.\n";
  }
  const auto needs_id = [](const config::Rule& rule) { return rule.pattern.contains(config::client_id_mark); };
  if (command.client_id.empty() && listener.policy != nullptr &&
      std::ranges::any_of(listener.policy->everyone, needs_id)) {
    text += "  Patterns with %c were left out; name a client id with --client-id.\n";
  }
  return text;
}

}  // namespace

void run(const ExplainCommand& command) {
  check_operands(command);
  host::HostFiles files;
  config::Report report;
  const config::Config config = config::load(files, command.file, {}, report);
  fmt::print(stderr, "{}", to_string(report));
  if (!report.errors.empty()) {
    throw std::runtime_error("the configuration does not load");
  }
  std::string text;
  for (std::size_t index = 0; index < config.listeners.size(); ++index) {
    const config::Listener& listener = config.listeners[index];
    if (listener.protocol != config::Protocol::http && (!command.port || *command.port == listener.port)) {
      text.append(text.empty() ? "" : "\n").append(explain(command, config, static_cast<ListenerIndex>(index)));
    }
  }
  if (text.empty()) {
    throw std::runtime_error(fmt::format("{} has no MQTT listener{}", quote(command.file),
                                         command.port ? fmt::format(" on port {}", *command.port) : ""));
  }
  fmt::print("{}", text);
  flush_output();
}

}  // namespace ternmq::ctl
