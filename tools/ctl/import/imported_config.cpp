#include "ctl/import/imported_config.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/validate/password_file.hpp"
#include "config/validate/strict_rules.hpp"
#include "ctl/import/imported_rules.hpp"
#include "ctl/support/toml_text.hpp"

namespace ternmq::ctl {
namespace {

using config::Bridge;
using config::File;
using config::Listener;
using config::Login;
using config::Transport;

std::vector<Network> loopback_networks() {
  return {parse_network("127.0.0.0/8").value_or(Network{}), parse_network("::1").value_or(Network{})};
}

bool is_loopback(const std::string& host) {
  const auto address = parse_address(host);
  return host == config::loopback_host || (address && Listener{.allow_from = loopback_networks()}.allows(*address));
}

std::string listener_text(const Listener& listener) {
  if (listener.protocol == config::Protocol::http) {  // TOML refuses MQTT's keys here.
    const Listener unset{.port = UINT32_MAX,
                         .versions = listener.versions,
                         .mount_point = listener.mount_point,
                         .login = listener.login,
                         .qos_max = listener.qos_max,
                         .topic_aliases_max = listener.topic_aliases_max};
    return "\n[[listener]]\n" + toml_lines(config::listener_section, listener, unset, {"transport"});
  }
  // The default is an impossible port, so that every real port is written. A Unix socket's port 0 is omitted.
  const Listener defaults{.port = listener.path.empty() ? UINT32_MAX : 0};
  return "\n[[listener]]\n" + toml_lines(config::listener_section, listener, defaults, {"transport", "login"});
}

std::string bridge_text(const Bridge& bridge) {
  const Bridge defaults{.notify_topic = fmt::format("$SYS/broker/connection/{}/state", bridge.client_id)};
  std::string text = "\n[[bridge]]\n" + toml_lines(config::bridge_section, bridge, defaults);
  for (const config::BridgeTopic& topic : bridge.topics) {
    text += "\n[[bridge.topic]]\n" + toml_lines(config::bridge_topic_section, topic, {}, {"direction", "qos"});
  }
  return text;
}

class Import {
 public:
  Import(ImportEnvironment& site, config::Config config, config::Source whole)
      : site_(site), config_(std::move(config)), whole_(std::move(whole)) {}

  ImportedConfig run() {
    for (Listener& listener : std::exchange(config_.listeners, {})) {
      if (choose_login(listener)) {
        convert_network(listener);
        convert_client_ids(listener);
        convert_files(listener);
        config_.listeners.push_back(std::move(listener));
      }
    }
    if (config_.listeners.empty()) {
      return std::move(result_);
    }
    std::vector<Listener> with_rules = config_.listeners;
    std::erase_if(with_rules,
                  [](const Listener& it) { return it.dynamic_security || it.protocol == config::Protocol::http; });
    const auto rules =
        with_rules.empty() ? std::vector<config::RuleEntry>{} : import_rules(with_rules, whole_, result_.warnings);
    if (std::ranges::none_of(config_.listeners, &Listener::dynamic_security)) {
      config_.access.dynamic_security_file = config_.access.dynamic_security_password_file = "";
    }
    for (std::size_t index = 0; index < config_.bridges.size(); ++index) {
      convert(config_.bridges[index], index + 1);
    }
    convert_log();
    warn_of_sessions();
    convert_storage();
    config_.access.default_rights = false;
    config_.access.roles_from_certificates = config::RolesFrom::none;
    for (std::string* const path :
         {&config_.log.file, &config_.server.pid_file, &config_.storage.directory, &config_.storage.import_file,
          &config_.access.dynamic_security_file, &config_.access.dynamic_security_password_file}) {
      rebase(*path);
    }
    write(rules);
    return std::move(result_);
  }

 private:
  void warn(const config::Source& where, std::string what, std::string fix) {
    result_.warnings.push_back({where, std::move(what), std::move(fix)});
  }

  void rebase(std::string& path) const {
    if (!path.empty() && !path.starts_with('/')) {
      path = site_.from_output(path);
      path.insert(0, path.starts_with("env:") ? "./" : "");
    }
  }

  // Equal contents share a file.
  void move_to_side_file(File& file, std::string_view ending) {
    auto found = std::ranges::find_if(result_.side_files, [&](const auto& it) { return it.second == file.content; });
    if (found == result_.side_files.end()) {
      found = result_.side_files.emplace(site_.beside_output(ending), file.content).first;
    }
    file.path = "./" + found->first.substr(found->first.rfind('/') + 1);
  }

  void convert_authorities(File& authorities, std::string_view owner) {
    if (!authorities.given()) {
      return;
    }
    if (site_.read(authorities.path).value_or("") + "\n" == authorities.content) {
      rebase(authorities.path);
      return;
    }
    move_to_side_file(authorities, fmt::format("{}-ca.crt", owner));
    warn(authorities.named_at,
         fmt::format("TOML takes one CA file, so the CA certificates are copied to {}", quote(authorities.path)),
         "change them there from now on");
  }

  // Returns false if TOML has no login method that is at least as restrictive.
  bool choose_login(Listener& listener) {
    const std::string place = config::place_of(listener);
    const auto leave_out = [&](std::string_view why) {
      warn(listener.source, fmt::format("the listener on {} is left out: {}", place, why),
           "add a [[listener]] with one login: certificate or password");
      return false;
    };
    if (listener.protocol == config::Protocol::http) {
      return !listener.hides_metrics || leave_out("TOML would serve /metrics on it without a login");
    }
    if (listener.ignores_dynamic_accounts || listener.ignores_dynamic_rules) {
      return leave_out("under TOML no file comes before dynamic security");
    }
    if (listener.dynamic_security && listener.policy != nullptr) {
      warn(listener.source,
           fmt::format("the acl_file is left out on {}, where only dynamic security now gives rights", place),
           "turn its lines into roles");
    }
    if (listener.login == Login::password) {
      if (!listener.password_file.given() && !listener.dynamic_security) {
        return leave_out("nobody can log in on it");
      }
      if (listener.require_certificate) {
        return leave_out("TOML cannot ask for both a certificate and a password");
      }
      if (listener.allow_anonymous) {
        warn(listener.source, fmt::format("allow_anonymous is left out, so all clients on {} need a password", place),
             "give anonymous clients a listener of their own");
      }
    } else if (listener.login == Login::claimed && (listener.require_certificate || listener.psk_file.given())) {
      listener.login = listener.require_certificate ? Login::certificate : Login::psk;
      warn(listener.source,
           fmt::format("clients on {} are now named by their {}, not by the user names they send", place,
                       listener.require_certificate ? "certificates" : "pre-shared keys"),
           "check that the rules have those names");
    } else if (listener.login == Login::claimed) {
      if (listener.transport == Transport::tls) {
        return leave_out("TOML has no anonymous clients under TLS");
      }
      make_anonymous(listener);
    }
    return true;
  }

  // The slash stops the name from matching {id}, just as %u matches no anonymous client in Mosquitto.
  void make_anonymous(Listener& listener) {
    listener.login = Login::anonymous;
    listener.identity = fmt::format("anonymous/{}", config_.listeners.size() + 1);
    const auto has_name = [](const config::Rule& it) { return it.pattern.contains(config::identity_mark); };
    if (listener.policy != nullptr &&
        (!listener.policy->by_identity.empty() || std::ranges::any_of(listener.policy->everyone, has_name))) {
      warn(listener.source,
           fmt::format("clients on {} are all anonymous, and their user names are ignored", config::place_of(listener)),
           "give those that need a user's rights a password");
    }
  }

  void convert_network(Listener& listener) {
    if (listener.family != config::Family::both && listener.path.empty()) {
      const bool is_v4 = listener.family == config::Family::ipv4;
      if (listener.bind.empty()) {
        listener.bind = {is_v4 ? "0.0.0.0" : "::"};
      } else if (listener.bind.front() == config::loopback_host) {
        listener.bind = {is_v4 ? "127.0.0.1" : "::1"};
      } else if (!parse_address(listener.bind.front())) {
        warn(listener.source,
             fmt::format("socket_domain is left out, so all addresses of {} are served", quote(listener.bind.front())),
             "write the address in bind");
      }
    }
    const bool is_local =
        !listener.bind.empty() && std::ranges::all_of(listener.bind, is_loopback) && listener.proxy_from.empty();
    const bool needs_networks = listener.transport == Transport::plain && listener.path.empty();
    listener.allow_from_anywhere = needs_networks && !is_local;
    if (needs_networks && is_local) {
      listener.allow_from = loopback_networks();
    }
    if (!listener.proxy_from.empty()) {
      listener.proxy_from = loopback_networks();
      warn(listener.source,
           "enable_proxy_protocol trusts every address, and TOML must name the proxies: only loopback is named",
           "add your proxies to proxy_from");
    }
  }

  void convert_client_ids(const Listener& listener) {
    std::uint32_t& aliases_max = config_.limits.sent_topic_aliases_max;
    aliases_max = std::max(aliases_max, listener.sent_topic_aliases_max);
    if (listener.user_name_as_client_id) {
      config_.server.client_id_scope = config::ClientIdScope::identity;
      warn(listener.source, "use_username_as_clientid is left out; each identity has its own client ids instead",
           "let each client keep one client id, and make it the user's name to keep its session");
    }
    if (!listener.allow_empty_client_id) {
      warn(listener.source, "allow_zero_length_clientid false is left out, so such a client is given an id",
           "none is needed: a client id gives no rights under TOML");
    }
    if (listener.assigned_id_prefix != Listener{}.assigned_id_prefix) {
      warn(listener.source, "auto_id_prefix is left out", "expect assigned client ids to start with auto-");
    }
  }

  void convert_files(Listener& listener) {
    const std::string owner = fmt::format("listener-{}", config_.listeners.size() + 1);
    if (!listener.require_certificate) {
      if (listener.client_ca.given() && site_.has_intermediate(listener.client_ca)) {
        warn(listener.client_ca.named_at, "the intermediates in cafile no longer complete the server's chain",
             "append those that it needs to the server's certificate");
      }
      listener.client_ca = {};
    }
    if (!listener.allow_tls12) {
      listener.tls12_ciphers.clear();
    }
    listener.allow_tls12 &= listener.transport == Transport::tls;
    for (std::string* const path : {&listener.path, &listener.certificate.path, &listener.key.path, &listener.crl.path,
                                    &listener.psk_file.path}) {
      rebase(*path);
    }
    convert_authorities(listener.client_ca, owner);
    if (listener.login == Login::password) {
      convert_accounts(listener, owner);
    } else {
      listener.password_file = {};
    }
  }

  // Mosquitto skips a bad line, and TOML stops at it.
  void convert_accounts(Listener& listener, std::string_view owner) {
    File& file = listener.password_file;
    config::Report strict;
    config::read_password_file(file, config::Dialect::ternmq, strict);
    if (strict.errors.empty()) {
      rebase(file.path);
      return;
    }
    file.content.clear();
    for (const auto& [name, hash] : *listener.accounts) {
      file.content += fmt::format("{}:{}\n", name, to_string(hash));
    }
    move_to_side_file(file, fmt::format("{}.passwords", owner));
    warn(file.named_at,
         fmt::format("the password_file has bad lines, so its accounts are copied to {}", quote(file.path)),
         "change them there from now on");
  }

  void convert(Bridge& bridge, std::size_t number) {
    const std::string owner = fmt::format("bridge-{}", number);
    rebase(bridge.certificate.path);
    rebase(bridge.key.path);
    convert_authorities(bridge.ca, owner);
    if (bridge.password.given()) {
      bridge.password.content += '\n';
      move_to_side_file(bridge.password, owner + ".password");
    }
    if (bridge.psk.given()) {
      bridge.psk.content += '\n';
      move_to_side_file(bridge.psk, owner + ".psk");
    }
    if (!bridge.local_client_id.empty() && !config_.storage.directory.empty()) {
      warn(bridge.source, "local_clientid is left out, so the bridge's queue in Mosquitto's file will not be found",
           "start ternmq once with the mosquitto.conf, or let the queue drain first");
    }
  }

  // TOML sets a minimum level, whereas Mosquitto can enable any subset of levels.
  void convert_log() {
    config::Logging& log = config_.log;
    while (log.level != LogLevel::error && !log.wants(log.level)) {
      log.level = static_cast<LogLevel>(std::to_underlying(log.level) + 1);
    }
    const unsigned all_levels = (2U << std::to_underlying(LogLevel::error)) - 1;
    if ((log.muted_levels & all_levels) >> std::to_underlying(log.level) != 0) {
      warn(whole_, "log_type leaves a higher level out, and TOML logs every level from the lowest one up",
           "check level under [log]");
    }
    if (!log.timestamp_format.empty()) {
      warn(whole_, "log_timestamp_format is left out", "check what reads the log's times");
    }
    if (log.syslog_facility != config::Logging{}.syslog_facility) {
      warn(whole_, "log_facility is left out, so syslog gets the facility daemon",
           "select the lines by the program's name");
    }
  }

  void warn_of_sessions() {
    const auto plain = std::ranges::count(config_.listeners, Transport::plain, &Listener::transport);
    if (plain != 0 && std::cmp_not_equal(plain, config_.listeners.size())) {
      warn(whole_, "under TOML plain and TLS listeners keep their sessions apart",
           "connect each client to only one of the two kinds");
    }
  }

  void convert_storage() {
    config::Storage& storage = config_.storage;
    if (storage.directory.empty()) {
      storage.enabled = !site_.is_for_daemon();
      if (!storage.enabled) {
        warn(whole_, "the file has no persistence true, so storage stays off, and nothing survives a restart",
             "remove enabled = false under [storage] to keep sessions and messages");
      }
    } else if (site_.is_for_daemon() && !storage.directory.starts_with('/') && !site_.exists(storage.directory) &&
               !site_.exists(storage.import_file)) {
      warn(whole_,
           fmt::format(
               "the path {} is relative to the broker's working directory, and does not exist in the current one",
               quote(storage.import_file)),
           "if the broker has run with persistence, import again from its working directory");
    }
  }

  void write(const std::vector<config::RuleEntry>& rules) {
    std::string& text = result_.toml;
    text = "# Imported from a mosquitto.conf. ternmq-ctl config reference explains the keys.\n";
    for (const config::Diagnostic& warning : result_.warnings) {
      text += fmt::format("#\n# Warning: {}.\n# Fix: {}.\n", warning.what, warning.fix);
    }
    config::for_each_single_section(config_, [&](const auto& section, const auto& owner) {
      if (const std::string lines = toml_lines(section, owner); !lines.empty()) {
        text += fmt::format("\n[{}]\n{}", section.name, lines);
      }
    });
    for (const Listener& listener : config_.listeners) {
      text += listener_text(listener);
    }
    for (const config::RuleEntry& rule : rules) {
      text += "\n[[rule]]\n" + toml_lines(config::rule_section, rule);
    }
    for (const Bridge& bridge : config_.bridges) {
      text += bridge_text(bridge);
    }
  }

  ImportEnvironment& site_;
  config::Config config_;
  config::Source whole_;
  ImportedConfig result_;
};

}  // namespace

ImportedConfig import_config(ImportEnvironment& site, config::Config config, const config::Source& whole) {
  return Import(site, std::move(config), whole).run();
}

}  // namespace ternmq::ctl
