#include "config/validate/bridge_rules.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "config/validate/psk_file.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::config {
namespace {

constexpr std::size_t host_name_bytes_max = 253;
constexpr std::size_t alpn_bytes_max = 255;

bool is_host_name(std::string_view host) {
  const auto is_allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' || c == '.' ||
           c == '_';
  };
  return !host.empty() && host.size() <= host_name_bytes_max && std::ranges::all_of(host, is_allowed);
}

bool fits_a_packet(std::string_view text) { return text.size() <= UINT16_MAX && is_clean_utf8(text); }

class BridgeCheck {
 public:
  BridgeCheck(Bridge& bridge, const KeyLocations& keys, Report& report)
      : bridge_(bridge), keys_(keys), report_(report) {}

  void complete_addresses() {
    if (bridge_.address.empty()) {
      error("address", "has no address", "give the remote broker's address, as HOST or HOST:PORT");
    } else {
      complete_address("address", bridge_.address);
    }
    for (std::string& address : bridge_.fallback) {
      complete_address("fallback", address);
    }
    if (bridge_.fallback.size() > bridge_fallbacks_max) {
      error("fallback", fmt::format("has more than {} addresses", bridge_fallbacks_max + 1), "name fewer");
    }
    if (!bridge_.bind.empty() && !parse_address(bridge_.bind)) {
      error("bind", fmt::format("would connect from {}, which is not an IP address", quote(bridge_.bind)),
            "write one of this machine's addresses, without a port");
    }
  }

  void complete_login() {
    if (bridge_.client_id.empty()) {
      bridge_.client_id = "ternmq." + bridge_.name;
    }
    if (!fits_a_packet(bridge_.client_id) || !fits_a_packet(bridge_.user_name)) {
      error("client_id", "has a client id or user name that is not UTF-8, or over 65535 bytes", "choose another");
    }
    const std::string& password = bridge_.password.content;
    if (bridge_.password.given() && password.empty()) {
      error("password", "has an empty password", "fill it in, or leave it out");
    } else if (password.size() > UINT16_MAX || password.find_first_of("\r\n") != std::string::npos) {
      error("password", "has a password of several lines, or over 65535 bytes", "give only the password, on one line");
    } else if (bridge_.password.given() && bridge_.user_name.empty() && bridge_.version != BridgeVersion::v5) {
      error("password", "has a password but no user name",
            "add a user name: only MQTT 5 allows a password without one");
    }
  }

  void complete_notifications() {
    if (bridge_.notify_topic.empty()) {
      bridge_.notify_topic = fmt::format("$SYS/broker/connection/{}/state", bridge_.client_id);
    }
    const bool is_used = bridge_.notify || bridge_.notify_remote;
    if (is_used && (!fits_a_packet(bridge_.notify_topic) || mqtt::check_topic_name(bridge_.notify_topic) != nullptr)) {
      error("notify_topic", fmt::format("would notify on {}, which is not a topic name", quote(bridge_.notify_topic)),
            "name a topic without + and #");
    }
  }

  void check_tls() {
    if (bridge_.psk.given() || !bridge_.psk_identity.empty()) {
      check_pre_shared_key();
    } else if (!bridge_.ca.given()) {
      error("ca", "uses TLS but has no ca", R"(add ca = "ca.crt", or set transport = "plain")");
    }
    if (bridge_.certificate.given() != bridge_.key.given()) {
      error(bridge_.key.given() ? "key" : "certificate",
            bridge_.key.given() ? "has a key but no certificate" : "has a certificate but no key",
            "give it both, or neither");
    }
    if (bridge_.alpn.size() > alpn_bytes_max) {
      error("alpn", fmt::format("has an ALPN protocol of over {} bytes", alpn_bytes_max),
            "name one protocol, such as mqtt");
    }
  }

  void check_pre_shared_key() {
    if (!is_psk_identity(bridge_.psk_identity) || !parse_psk(bridge_.psk.content)) {
      error("psk", "lacks a valid pre-shared key or its identity", std::string(psk_advice));
    } else if (bridge_.ca.given() || bridge_.certificate.given()) {
      error("psk", "has both a pre-shared key and certificates", "keep one of the two");
    }
  }

  void check_plain() {
    for (const std::string_view key : {"ca", "certificate", "key", "verify_name", "allow_tls12", "alpn",
                                       "tls12_ciphers", "tls13_ciphers", "psk", "psk_identity"}) {
      if (keys_.has(key)) {
        report_.error(keys_.where(key), fmt::format("{} has no effect on a plain bridge", key),
                      "remove it, or change the bridge to use TLS");
      }
    }
  }

  void check_counts() {
    if (bridge_.retry_min_s > bridge_.retry_max_s) {
      error("retry_min_s",
            fmt::format("has a minimum reconnect delay of {} s, above its maximum of {} s", bridge_.retry_min_s,
                        bridge_.retry_max_s),
            "raise the maximum, or lower the minimum");
    }
    if (bridge_.start == BridgeStart::lazy && !bridge_.queue_while_down) {
      error("start", "is lazy but queues nothing, so it would never connect", "remove queue_while_down = false");
    }
    if (bridge_.topics.empty()) {
      error("topic", "has no topic", "add a topic for the bridge to forward");
    } else if (bridge_.topics.size() > bridge_topics_max) {
      error("topic", fmt::format("has more than {} topics", bridge_topics_max), "cover several with a wildcard");
    }
  }

 private:
  void error(std::string_view key, std::string_view what, std::string fix) {
    report_.error(keys_.where(key), fmt::format("the bridge {} {}", quote(bridge_.name), what), std::move(fix));
  }

  void complete_address(std::string_view key, std::string& address) {
    if (auto whole = with_port(address, bridge_.transport == Transport::tls ? 8883 : 1883)) {
      address = std::move(*whole);
    } else {
      // What stands before an @ may be a password.
      const std::string shown = address.contains('@') ? "an address with an @" : "the address " + quote(address);
      error(key, fmt::format("has {}, which is not HOST or HOST:PORT", shown),
            "write it without a scheme, a login or a path, as in broker.example:8883");
    }
  }

  Bridge& bridge_;
  const KeyLocations& keys_;
  Report& report_;
};

}  // namespace

std::optional<std::string> with_port(std::string_view address, std::uint16_t usual_port) {
  std::string_view host = address;
  std::uint16_t port = usual_port;
  if (const std::size_t colon = address.rfind(':');
      colon != std::string_view::npos && (address.find(':') == colon || address.substr(0, colon).ends_with(']'))) {
    host = address.substr(0, colon);
    port = parse_number<std::uint16_t>(address.substr(colon + 1)).value_or(0);
  }
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  const auto numeric = parse_address(has_brackets ? host.substr(1, host.size() - 2) : host);
  if (port == 0 || (!numeric && !is_host_name(host))) {
    return std::nullopt;
  }
  if (numeric && !numeric->is_v4()) {
    return fmt::format("[{}]:{}", to_string(*numeric), port);
  }
  return fmt::format("{}:{}", numeric ? to_string(*numeric) : std::string(host), port);
}

std::string host_in(std::string_view address) {
  const std::string_view host = address.substr(0, address.rfind(':'));
  return std::string(host.starts_with('[') ? host.substr(1, host.size() - 2) : host);
}

std::uint16_t port_in(std::string_view address) {
  return parse_number<std::uint16_t>(address.substr(address.rfind(':') + 1)).value_or(0);
}

void complete_bridge(Bridge& bridge, const KeyLocations& keys, Report& report) {
  bridge.source = keys.where();
  if (bridge.name.empty()) {
    report.error(keys.where("name"), "this bridge has no name", R"(add one, as in name = "uplink")");
    return;
  }
  if (bridge.name.size() > bridge_name_bytes_max || !is_clean_utf8(bridge.name)) {
    report.error(keys.where("name"), fmt::format("{} is not a valid bridge name", quote(bridge.name)),
                 fmt::format("choose at most {} bytes of UTF-8", bridge_name_bytes_max));
    return;
  }
  BridgeCheck check(bridge, keys, report);
  check.complete_addresses();
  check.complete_login();
  check.complete_notifications();
  if (bridge.transport == Transport::tls) {
    check.check_tls();
  } else {
    check.check_plain();
  }
  check.check_counts();
}

void check_bridge_topic(const BridgeTopic& topic, const Source& where, Report& report) {
  if (topic.filter.empty() && (topic.local_prefix.empty() || topic.remote_prefix.empty())) {
    report.error(where, "this topic of a bridge has no filter", "add one, or give both prefixes as whole topics");
    return;
  }
  for (const std::string& prefix : {topic.local_prefix, topic.remote_prefix}) {
    const std::string whole = prefix + topic.filter;
    if (mqtt::has_wildcard(prefix)) {
      report.error(where, fmt::format("the prefix {} has a wildcard", quote(prefix)), "keep + and # in the filter");
      return;
    }
    if (mqtt::check_topic_filter(whole) != nullptr) {
      report.error(where, fmt::format("{} is not a topic filter", quote(whole)),
                   "+ and # must fill a whole level, and # must be last; a prefix usually ends in /");
      return;
    }
  }
}

void check_bridges_together(const std::vector<Bridge>& bridges, Report& report) {
  if (bridges.size() > bridges_max) {
    report.error(bridges[bridges_max].source, fmt::format("there are more than {} bridges", bridges_max),
                 "let one bridge carry several topics");
    return;
  }
  for (const Bridge& bridge : bridges) {
    const Bridge& first = *std::ranges::find(bridges, bridge.name, &Bridge::name);
    if (&first != &bridge && !bridge.name.empty()) {
      report.error(
          bridge.source,
          fmt::format("the name {} is already used by the bridge at {}", quote(bridge.name), to_string(first.source)),
          "give each bridge its own name");
    }
  }
}

}  // namespace ternmq::config
