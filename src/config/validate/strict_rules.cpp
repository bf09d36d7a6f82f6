#include "config/validate/strict_rules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "config/model/files.hpp"
#include "config/validate/bridge_rules.hpp"
#include "config/validate/origin.hpp"
#include "config/validate/password_file.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::config {
namespace {

constexpr std::string_view identity_placeholder = "{id}";

class ListenerCheck {
 public:
  ListenerCheck(Listener& listener, const KeyLocations& keys, Report& report)
      : listener_(listener), keys_(keys), report_(report) {}

  void check_plain() {
    forbid({"certificate", "key", "allow_tls12", "tls12_ciphers", "tls13_ciphers", "psk_file", "psk_hint"},
           "on a plain listener");
    if (listener_.login == Login::certificate || listener_.login == Login::psk) {
      error("login", "a plain listener cannot check certificates or pre-shared keys",
            "choose password, jwt, anonymous or address, or use TLS");
    }
    if (!listener_.path.empty()) {
      return;
    }
    if (listener_.allow_from.empty() && !listener_.allow_from_anywhere) {
      error("allow_from", fmt::format("the plain listener on port {} has no allow_from", listener_.port),
            R"(name its networks, as in allow_from = ["10.0.0.0/24"], or use TLS)");
    } else if (is_wide_open(listener_.allow_from) && !listener_.allow_from_anywhere) {
      error("allow_from", "allow_from opens a plain listener to the internet",
            "name smaller networks, or replace it with allow_from_anywhere = true");
    }
  }

  void check_tls() {
    if (keys_.has("psk_file") || listener_.login == Login::psk) {
      check_pre_shared_keys();
    } else {
      require("certificate", R"(add certificate = "server.crt", or set transport = "plain")");
      require("key", R"(add key = "server.key")");
      forbid({"psk_hint"}, "without psk_file");
    }
    if (listener_.protocol != Protocol::http &&
        (listener_.login == Login::anonymous || listener_.login == Login::address)) {
      error("login", "a TLS listener does not allow anonymous or address login", "choose certificate, password or jwt");
    }
    if (!listener_.allow_tls12) {
      forbid({"tls12_ciphers"}, "without allow_tls12 = true");
    }
  }

  void check_pre_shared_keys() {
    require("psk_file", "name a file with one IDENTITY:HEX to a line, or choose another login");
    forbid({"certificate", "key"}, "beside psk_file");
    if (listener_.login == Login::certificate) {
      error("login", "a listener with psk_file cannot check certificates", "choose psk, password or jwt");
    }
  }

  void check_clients() {
    for (const std::string& version : listener_.versions) {
      if (version != "3.1" && version != "3.1.1" && version != "5") {
        error("versions", fmt::format("there is no MQTT version {}", quote(version)), "choose from 3.1, 3.1.1 and 5");
      }
    }
    check_mount_point(listener_.mount_point, keys_.where("mount_point"), report_);
  }

  void check_socket() {
    forbid({"port", "bind", "interface", "allow_from", "allow_from_anywhere", "proxy_from"}, "on a Unix socket");
    if (listener_.path.empty()) {
      error("path", "path is empty", "give the socket's path, or set port instead");
    }
    if (listener_.login == Login::address) {
      error("login", "a client on a Unix socket has no address to log in by", "choose password, jwt or anonymous");
    }
  }

  void check_proxies() {
    if (is_wide_open(listener_.proxy_from)) {
      error("proxy_from", "proxy_from lets the whole internet claim any address", "name only the proxies' networks");
    }
  }

  void normalise_origins() {
    if (listener_.protocol != Protocol::websocket) {
      forbid({"origins"}, R"(without protocol = "websocket")");
    }
    for (std::string& origin : listener_.origins) {
      origin = read_origin(origin, keys_.where("origins"), report_);
    }
  }

  void check_http() {
    forbid({"login", "password_file", "identity", "address_identities", "identity_from", "jwt_keys", "jwt_secret",
            "jwt_issuer", "jwt_audience", "jwt_identity_claim", "persistent_sessions", "qos_max", "topic_aliases_max",
            "versions", "mount_point", "dynamic_security", "client_id_prefix", "psk_file"},
           "on an HTTP listener");
    if (listener_.transport == Transport::plain) {
      forbid({"client_ca", "crl"}, "on a plain listener");
    } else if (!listener_.require_certificate) {
      forbid({"crl"}, "without client_ca");
    }
  }

  void check_tokens() {
    if (listener_.login != Login::jwt) {
      forbid({"jwt_keys", "jwt_secret", "jwt_issuer", "jwt_audience", "jwt_identity_claim"},
             R"(without login = "jwt")");
      return;
    }
    trim_secret(listener_.jwt_secret);
    if (keys_.has("jwt_keys") && keys_.has("jwt_secret")) {
      error("jwt_secret", "this listener has both jwt_keys and jwt_secret", "keep one of them");
    } else if (!keys_.has("jwt_secret")) {
      require("jwt_keys", R"(add jwt_keys = "issuer.pem", or a jwt_secret)");
    } else if (listener_.jwt_secret.content.size() < jwt_secret_bytes_min) {
      error("jwt_secret", fmt::format("jwt_secret has fewer than {} bytes", jwt_secret_bytes_min),
            "make one with: openssl rand -hex 32");
    }
    if (listener_.jwt_identity_claim.empty()) {
      error("jwt_identity_claim", "jwt_identity_claim is empty", R"(name a claim, or remove it to use "sub")");
    }
  }

  void check_login() {
    if (listener_.login != Login::certificate) {
      forbid({"client_ca", "crl", "identity_from"}, "unless clients log in by certificate");
    } else if (listener_.transport == Transport::tls) {
      require("client_ca", R"(add client_ca = "ca.crt", or set login = "password")");
    }
    if (listener_.login == Login::password) {
      if (!listener_.dynamic_security) {
        require("password_file", "make one with ternmq-ctl passwd, or choose another login");
      }
      listener_.accounts =
          std::make_shared<Accounts>(read_password_file(listener_.password_file, Dialect::ternmq, report_));
    } else {
      forbid({"password_file"}, R"(without login = "password")");
    }
    if (listener_.login != Login::anonymous) {
      forbid({"identity"}, R"(without login = "anonymous")");
    }
    check_identity("identity", listener_.identity);
    if (listener_.login != Login::address) {
      forbid({"address_identities"}, R"(without login = "address")");
    }
  }

  // Addresses are looked up by their text, so each gets its one standard spelling.
  void normalise_addresses() {
    for (const auto& [written, identity] : std::exchange(listener_.address_identities, {})) {
      check_identity("address_identities", identity);
      if (const auto address = parse_address(written)) {
        listener_.address_identities[to_string(*address)] = identity;
        if (!listener_.allows(*address)) {
          error("address_identities", fmt::format("{} is outside allow_from", quote(written)), "add its network there");
        }
      } else {
        error("address_identities", fmt::format("{} is not an IP address", quote(written)),
              R"(write it as in { "10.0.0.7" = "boiler" })");
      }
    }
  }

  void check_bind() {
    for (const std::string& host : listener_.bind) {
      const bool is_address = parse_address(host.substr(0, host.find('%'))).has_value();
      if (!is_address && (host.empty() || host.find_first_of(":/ ") != std::string::npos)) {
        error("bind", fmt::format("{} is neither an address nor a host name", quote(host)),
              "write it without a port or prefix, or leave bind out to serve all addresses");
      }
    }
  }

  void require(std::string_view key, std::string fix) {
    if (!keys_.has(key)) {
      error(key, fmt::format("this listener has no {}", key), std::move(fix));
    }
  }

 private:
  void error(std::string_view key, std::string what, std::string fix) {
    report_.error(keys_.where(key), std::move(what), std::move(fix));
  }

  // A key that has no effect is an error, since the user may be relying on it for protection.
  void forbid(std::initializer_list<std::string_view> keys, std::string_view when) {
    for (const std::string_view key : keys) {
      if (keys_.has(key)) {
        error(key, fmt::format("{} has no effect {}", key, when), "remove it, or change the listener to use it");
      }
    }
  }

  void check_identity(std::string_view key, std::string_view identity) {
    if (identity.empty() || !is_clean_utf8(identity)) {
      error(key, fmt::format("{} cannot be an identity", quote(identity)), "use a name without control characters");
    }
  }

  Listener& listener_;
  const KeyLocations& keys_;
  Report& report_;
};

std::optional<std::string> compile_pattern(const std::string& written, const Source& where, Report& report) {
  std::string pattern = with_mark(written, identity_placeholder, identity_mark);
  if (const mqtt::Violation* fault = mqtt::check_topic_filter(written)) {
    report.error(where, fmt::format("{} is not a topic filter: {}", quote(written), fault->text),
                 "+ and # must fill a whole level, and # must be last");
  } else if (pattern.contains('{') || written.contains("${") || pattern.contains("%u") || pattern.contains("%c")) {
    report.error(where, fmt::format("{} has an unknown placeholder", quote(written)), "the only one is {id}");
  } else if (std::ranges::any_of(split(written, '/'), [](std::string_view it) { return it == "*" || it == "**"; })) {
    report.error(where, fmt::format("{} has * as a level", quote(written)), "MQTT's wildcards are + and #");
  } else if (mqtt::split_shared(written)) {
    report.error(where, fmt::format("{} names a shared group", quote(written)),
                 "rules apply to the filter after $share/NAME/, so write only that");
  } else {
    return pattern;
  }
  return std::nullopt;
}

void check_is_exact(const std::string& identity, const Source& where, Report& report) {
  if (identity.contains('*')) {
    report.error(where, fmt::format("{} has a *, but identities match exactly", quote(identity)),
                 "list each identity, or use a role");
  }
}

std::vector<Rules*> rule_lists_for(Policy& policy, const RuleEntry& entry, const KeyLocations& keys, Report& report) {
  std::vector<Rules*> lists;
  for (const std::string& identity : entry.identities) {
    check_is_exact(identity, keys.where("identities"), report);
    lists.push_back(&policy.by_identity[identity]);
  }
  for (const std::string& role : entry.roles) {
    const auto index = static_cast<std::size_t>(std::ranges::find(role_names, role) - role_names.begin());
    if (index < role_names.size()) {
      lists.push_back(&policy.by_role[index]);
    } else {
      report.error(keys.where("roles"), fmt::format("there is no role {}", quote(role)),
                   suggest(role, role_names, "choose device, service, operator or management"));
    }
  }
  if (!keys.has("identities") && !keys.has("roles")) {
    lists.push_back(&policy.everyone);
  } else if (entry.identities.empty() && entry.roles.empty()) {
    report.error(keys.where(), "this rule applies to nobody",
                 "list an identity or a role, or remove both keys to apply it to everyone");
  }
  return lists;
}

}  // namespace

std::string place_of(const Listener& listener) {
  return listener.path.empty() ? fmt::format("port {}", listener.port) : "the socket " + quote(listener.path);
}

bool is_wide_open(const std::vector<Network>& networks) {
  const Address any_v4 = Address::v4({});
  return std::ranges::any_of(networks, [&](const Network& it) {
    return it.written_prefix_bits() <= 3 || (it.prefix_bits <= 96 && it.contains(any_v4));
  });
}

void complete_listener(Listener& listener, const KeyLocations& keys, Report& report) {
  if (keys.has("path") && !keys.has("transport")) {
    listener.transport = Transport::plain;
  }
  const bool plain = listener.transport == Transport::plain;
  const bool http = listener.protocol == Protocol::http;
  listener.source = keys.where();
  if (http) {
    listener.login = Login::anonymous;
  } else if (plain && !keys.has("login")) {
    listener.login = Login::password;
  } else if (keys.has("psk_file") && !keys.has("login")) {
    listener.login = Login::psk;
  }
  listener.is_persistent_by_default = plain && !keys.has("persistent_sessions");
  listener.require_certificate = http ? !plain && keys.has("client_ca") : listener.login == Login::certificate;

  ListenerCheck check(listener, keys, report);
  if (keys.has("path")) {
    check.check_socket();
  } else {
    check.require("port", plain ? "add port = 1883" : "add port = 8883");
  }
  if (plain) {
    check.check_plain();
  } else {
    check.check_tls();
  }
  if (keys.has("allow_from") && listener.allow_from_anywhere) {
    report.error(keys.where("allow_from"), "allow_from contradicts allow_from_anywhere", "keep one of them");
  } else if (keys.has("allow_from") && listener.allow_from.empty() && !plain) {
    report.error(keys.where("allow_from"), "allow_from names no network", "name one, or remove it to allow all");
  }
  check.check_bind();
  check.check_proxies();
  check.normalise_origins();
  if (http) {
    check.check_http();
    return;
  }
  check.check_clients();
  check.check_login();
  check.check_tokens();
  check.normalise_addresses();
}

void check_mount_point(const std::string& mount_point, const Source& where, Report& report) {
  if (mount_point.empty()) {
    return;
  }
  if (mqtt::check_topic_name(mount_point) != nullptr || mount_point.size() > kib) {
    report.error(where, fmt::format("the mount_point {} cannot start a topic name", quote(mount_point)),
                 "write at most 1024 bytes, without + and #");
  } else if (!mount_point.ends_with('/')) {
    report.warn(where, fmt::format("the mount_point {} does not end in /", quote(mount_point)),
                "add the /: without it, filters that start with + or # are refused");
  }
}

void check_dynamic_security(const Config& config, const Source& whole, Report& report) {
  const auto user = std::ranges::find(config.listeners, true, &Listener::dynamic_security);
  if (user != config.listeners.end() && config.access.dynamic_security_file.empty()) {
    report.error(user->source, "this listener has dynamic_security, but no file is named for it",
                 R"(under [access], add dynamic_security_file = "dynamic-security.json")");
  } else if (user == config.listeners.end() && !config.access.dynamic_security_file.empty()) {
    report.error(whole, "no listener uses dynamic_security_file", "add dynamic_security = true to one, or remove it");
  }
}

void add_rule(Policy& policy, const RuleEntry& entry, const KeyLocations& keys, Report& report) {
  if (entry.publish.empty() && entry.subscribe.empty()) {
    report.error(keys.where(), "this rule names no topics", R"(add publish = ["..."] or subscribe = ["..."])");
  }
  const std::vector<Rules*> lists = rule_lists_for(policy, entry, keys, report);
  for (const bool publish : {true, false}) {
    for (const std::string& written : publish ? entry.publish : entry.subscribe) {
      if (const auto pattern = compile_pattern(written, keys.where(publish ? "publish" : "subscribe"), report)) {
        for (Rules* const rules : lists) {
          rules->push_back({entry.effect, publish, !publish, *pattern});
        }
      }
    }
  }
}

void add_default_rights(Policy& policy) {
  const auto grant = [&](Role role, bool publish, bool subscribe, const char* written) {
    policy.by_role[static_cast<std::size_t>(role)].push_back(
        {Effect::allow, publish, subscribe, with_mark(written, identity_placeholder, identity_mark)});
  };
  grant(Role::device, true, false, "devices/{id}/#");
  grant(Role::device, false, true, "devices/{id}/cmd/#");
  grant(Role::service, true, true, "devices/#");
  grant(Role::operator_role, false, true, "$SYS/#");
}

void check_roles(const Access& access, const KeyLocations& keys, Report& report) {
  std::map<std::string_view, const void*> role_of;
  for (const auto* identities : {&access.services, &access.operators, &access.management}) {
    for (const std::string& identity : *identities) {
      check_is_exact(identity, keys.where(), report);
      if (role_of.emplace(identity, identities).first->second != identities) {
        report.error(keys.where(), fmt::format("{} has two roles", quote(identity)),
                     "keep one, and grant the rest with a [[rule]]");
      }
    }
  }
}

void complete_management_keys(Access& access, const KeyLocations& keys, Report& report) {
  constexpr std::size_t key_digits = 64;
  for (auto& [identity, key] : access.management_keys) {
    key = to_lower(key);
    if (std::ranges::find(access.management, identity) == access.management.end()) {
      report.error(keys.where("management_keys"),
                   fmt::format("{} has a key, but not the management role", quote(identity)),
                   "add it to management, or remove its key");
    } else if (key.size() != key_digits || key.find_first_not_of("0123456789abcdef") != std::string::npos) {
      report.error(keys.where("management_keys"), fmt::format("the key of {} is not 64 hex digits", quote(identity)),
                   "write the public key that ternmq-ctl config keygen prints");
    }
  }
}

void check_limits(const Limits& limits, const KeyLocations& keys, Report& report) {
  if (limits.memory_bytes_max != 0 && limits.memory_bytes_max < Limits::memory_bytes_min) {
    report.error(keys.where("memory_bytes_max"), "memory_bytes_max is less than the broker needs",
                 fmt::format("the unit is bytes: choose at least {}", Limits::memory_bytes_min));
  }
}

void complete_time(Timekeeping& time, const KeyLocations& keys, Report& report) {
  constexpr std::size_t time_servers_max = 16;
  std::set<std::string> named;
  const auto complete = [&](std::string_view key, std::vector<std::string>& servers, std::uint16_t usual_port) {
    for (std::string& server : servers) {
      if (const auto address = with_port(server, usual_port); !address) {
        report.error(keys.where(key), fmt::format("{} has {}, which is not a host", key, quote(server)),
                     "write it as HOST or HOST:PORT");
      } else if (server = *address; !named.insert(to_lower(server)).second) {
        report.error(keys.where(key), fmt::format("{} is named twice", quote(server)), "list each server once");
      }
    }
  };
  complete("sntp", time.sntp, 123);
  complete("nts", time.nts, 4460);
  if (named.size() > time_servers_max) {
    report.error(keys.where(), fmt::format("there are more than {} time servers", time_servers_max),
                 "remove some: three to five are enough");
  }
  if (time.nts.empty() == keys.has("nts_ca")) {
    report.error(keys.where("nts_ca"), "nts and nts_ca must be set together",
                 "list the servers in nts and give their CA certificates in nts_ca, or remove both");
  }
}

void complete_storage(Storage& storage, const KeyLocations& keys, Report& report) {
  if (keys.has("directory") && storage.directory.empty()) {
    report.error(keys.where("directory"), "directory is empty",
                 "name one, remove the key to use the default, or set enabled = false to keep nothing");
  }
  if (!storage.enabled) {
    if (!storage.directory.empty()) {
      report.warn(keys.where("directory"), "directory is not used, since storage is not enabled",
                  "remove enabled = false to keep sessions and messages there");
    }
    storage.directory = storage.key_file = storage.import_file = "";
  }
}

void check_telemetry(const Telemetry& telemetry, const KeyLocations& keys, Report& report) {
  constexpr std::size_t filters_max = 64;
  constexpr std::uint64_t retention_bytes_min = 8 * mib;
  for (const std::string& filter : telemetry.filters) {
    if (mqtt::check_topic_filter(filter) != nullptr || mqtt::split_shared(filter)) {
      report.error(keys.where("filters"), fmt::format("filters has {}, which is not a topic filter", quote(filter)),
                   R"(write + or # as a whole level, and # last, as in "plant/+/meters/#")");
    }
  }
  if (telemetry.filters.size() > filters_max) {
    report.error(keys.where("filters"), fmt::format("there are more than {} filters", filters_max),
                 "cover several with a wildcard");
  }
  if (telemetry.retention_bytes != 0 && telemetry.retention_bytes < retention_bytes_min) {
    report.error(keys.where("retention_bytes"), "retention_bytes is smaller than two segments of the telemetry log",
                 fmt::format("choose at least {}, or switch the log off with filters = []", retention_bytes_min));
  }
}

}  // namespace ternmq::config
