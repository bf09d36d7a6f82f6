#include "config/mosquitto/mosquitto_bridge.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "config/validate/bridge_rules.hpp"

namespace ternmq::config {
namespace {

constexpr std::string_view empty_word = R"("")";
constexpr std::string_view system_authorities = "/etc/ssl/certs/ca-certificates.crt";

// Empty at the end of the line, and from a comment on.
std::string_view take_word_before_comment(std::string_view& rest) {
  if (rest.starts_with('#')) {
    rest = {};
  }
  return take_word(rest);
}

// Mosquitto takes the port from after the last colon, so IPv6 needs no brackets. The default is 1883, even with TLS.
std::string spell_address(std::string_view written) {
  const std::size_t colon = written.rfind(':');
  if (colon == std::string_view::npos) {
    return fmt::format("{}:1883", written);
  }
  const bool needs_brackets = written.find(':') != colon && parse_address(written.substr(0, colon));
  return needs_brackets ? fmt::format("[{}]{}", written.substr(0, colon), written.substr(colon))
                        : with_port(written, 1883).value_or(std::string(written));
}

// Mosquitto 2.1 allows quotes around a filter that has spaces.
std::optional<std::string_view> take_filter(std::string_view& rest) {
  if (!rest.starts_with('"')) {
    return take_word(rest);
  }
  const std::size_t end = rest.find('"', 1);
  if (end == std::string_view::npos) {
    return std::nullopt;
  }
  const std::string_view filter = rest.substr(1, end - 1);
  rest = trim(rest.substr(end + 1));
  return filter;
}

std::optional<Direction> direction_of(std::string_view written) {
  const std::string word = to_lower(written);
  if (word.empty() || word == "out") {
    return Direction::out;
  }
  if (word == "in" || word == "both") {
    return word == "in" ? Direction::in : Direction::both;
  }
  return std::nullopt;
}

}  // namespace

const std::array<MosquittoBridge::Handler, 9> MosquittoBridge::handlers{{
    {"address addresses", &MosquittoBridge::set_addresses},
    {"topic", &MosquittoBridge::add_topic},
    {"remote_clientid clientid local_clientid remote_username username notification_topic", &MosquittoBridge::set_text},
    {"cleansession local_cleansession try_private notifications notifications_local_only bridge_outgoing_retain "
     "bridge_insecure",
     &MosquittoBridge::set_flag},
    {"keepalive_interval bridge_max_packet_size", &MosquittoBridge::set_number},
    {"restart_timeout", &MosquittoBridge::set_retries},
    {"bridge_protocol_version bridge_tls_version", &MosquittoBridge::set_version},
    {"remote_password password", &MosquittoBridge::set_secret},
    {"bridge_cafile bridge_capath bridge_tls_use_os_certs bridge_certfile bridge_keyfile bridge_alpn",
     &MosquittoBridge::set_tls},
}};

MosquittoBridge::MosquittoBridge(FileSystem& files, const MosquittoOption& connection)
    : files_(files), keys_(connection.source) {
  bridge_.name = connection.first_word();
}

bool MosquittoBridge::takes(std::string_view option_name) {
  return std::ranges::any_of(handlers, [&](const Handler& it) { return is_among(option_name, it.names); });
}

void MosquittoBridge::apply(const Option& option) {
  for (const Handler& handler : handlers) {
    if (is_among(option.name, handler.names)) {
      (this->*handler.handle)(option);
    }
  }
}

bool MosquittoBridge::is_first(std::string_view key, const Option& option) {
  if (keys_.has(key)) {
    option.error("is set twice", "keep one; an option of a bridge goes below that bridge's connection line");
    return false;
  }
  keys_.add(key, option.source);
  return true;
}

void MosquittoBridge::set_addresses(const Option& option) {
  if (!is_first("address", option)) {
    return;
  }
  keys_.add("fallback", option.source);
  std::string_view rest = option.value;
  for (auto word = take_word_before_comment(rest); !word.empty(); word = take_word_before_comment(rest)) {
    (bridge_.address.empty() ? bridge_.address : bridge_.fallback.emplace_back()) = spell_address(word);
  }
}

// FILTER [out|in|both [QOS [LOCAL_PREFIX [REMOTE_PREFIX]]]]
void MosquittoBridge::add_topic(const Option& option) {
  std::string_view rest = option.value;
  const auto filter = take_filter(rest);
  const std::string_view direction_word = take_word_before_comment(rest);
  const std::string_view qos_word = take_word_before_comment(rest);
  const auto direction = direction_of(std::string(direction_word));
  const auto qos = parse_number<std::uint32_t>(qos_word.empty() ? "0" : qos_word);
  BridgeTopic& topic = bridge_.topics.emplace_back();
  const char* const form = "write topic FILTER [out|in|both [QOS [LOCAL_PREFIX REMOTE_PREFIX]]]";
  if (!filter) {
    option.error("has a quote that is not closed", form);
  } else if (!direction) {
    option.error(fmt::format("cannot have the direction {}", quote(direction_word)), form);
  } else if (!qos || *qos > 2) {
    option.error(fmt::format("cannot have the QoS {}", quote(qos_word)), form);
  } else {
    topic = {.filter = std::string(*filter), .direction = *direction, .qos = *qos};
    for (std::string* const prefix : {&topic.local_prefix, &topic.remote_prefix}) {
      const std::string_view word = take_word_before_comment(rest);
      *prefix = word == empty_word ? "" : word;
    }
    check_bridge_topic(topic, option.source, option.report);
  }
}

void MosquittoBridge::set_text(const Option& option) {
  const auto set = [&](std::string_view key, std::string& text) {
    if (is_first(key, option)) {
      text = option.value;
    }
  };
  if (option.name == "local_clientid") {
    set("local_client_id", bridge_.local_client_id);
  } else if (option.name == "notification_topic") {
    set("notify_topic", bridge_.notify_topic);
  } else if (option.name.ends_with("clientid")) {
    set("client_id", bridge_.client_id);
  } else {
    set("user_name", bridge_.user_name);
  }
}

void MosquittoBridge::set_flag(const Option& option) {
  const bool on = option.boolean().value_or(false);
  if (option.name == "cleansession") {
    bridge_.clean_session = on;
  } else if (option.name == "local_cleansession") {
    local_clean_session_ = on;
  } else if (option.name == "try_private") {
    bridge_.announce_as_bridge = on;
  } else if (option.name == "notifications") {
    bridge_.notify = on;
  } else if (option.name == "notifications_local_only") {
    notifies_only_here_ = on;
  } else if (option.name == "bridge_outgoing_retain") {
    bridge_.send_retain = on;
  } else {
    bridge_.verify_name = !on;
  }
}

void MosquittoBridge::set_number(const Option& option) {
  constexpr std::uint64_t keep_alive_min_s = 5;  // Mosquitto raises a lower one.
  if (option.name == "keepalive_interval") {
    bridge_.keep_alive_s =
        static_cast<std::uint32_t>(std::max(option.number(0, UINT16_MAX).value_or(0), keep_alive_min_s));
  } else {
    const std::uint32_t no_limit = Bridge{}.packet_bytes_max;
    bridge_.packet_bytes_max = static_cast<std::uint32_t>(option.limit(20, no_limit).value_or(no_limit));
  }
}

// CONSTANT, or BASE CAP [STABLE]
void MosquittoBridge::set_retries(const Option& option) {
  const auto seconds_in = [&](std::string_view words) {
    const Option part{option.name, words, option.source, option.report};
    return static_cast<std::uint32_t>(std::clamp<std::uint64_t>(part.number(0, INT32_MAX).value_or(1), 1, 86'400));
  };
  std::string_view rest = option.value;
  bridge_.retry_min_s = seconds_in(take_word(rest));
  const std::string_view cap = take_word_before_comment(rest);
  bridge_.retry_max_s = cap.empty() ? bridge_.retry_min_s : seconds_in(cap);
  keys_.add("retry_min_s", option.source);
  if (!take_word_before_comment(rest).empty()) {
    option.warn("has a third number, which has no effect", "remove it");
  }
}

void MosquittoBridge::set_version(const Option& option) {
  if (option.name == "bridge_tls_version") {
    bridge_.allow_tls12 = option.allows_tls12();
    return;
  }
  const auto version = option.one_of({"mqttv31", "mqttv311", "mqttv50"});
  bridge_.version = version == "mqttv50" ? BridgeVersion::v5 : BridgeVersion::v311;
  if (version == "mqttv31") {
    bridge_.version = BridgeVersion::v31;
  }
}

void MosquittoBridge::set_secret(const Option& option) {
  if (is_first("password", option)) {
    bridge_.password = {option.source.file, std::string(option.value), option.source};
  }
}

void MosquittoBridge::set_tls(const Option& option) {
  if (option.name == "bridge_tls_use_os_certs") {
    if (option.boolean().value_or(false)) {
      const std::string path = files_.environment("SSL_CERT_FILE").value_or(std::string(system_authorities));
      add_authorities(files_, {"bridge_cafile", path, option.source, option.report}, bridge_.ca);
    }
    return;
  }
  if (!is_first(option.name, option)) {
    return;
  }
  names_tls_setting_ = true;
  if (option.name == "bridge_alpn") {
    bridge_.alpn = option.value;
  } else if (option.name == "bridge_cafile" || option.name == "bridge_capath") {
    add_authorities(files_, option, bridge_.ca);
  } else {
    (option.name == "bridge_certfile" ? bridge_.certificate : bridge_.key) =
        load_file(files_, std::string(option.value), option.source, option.report);
  }
}

Bridge MosquittoBridge::finish(Report& report) {
  bridge_.transport = bridge_.ca.given() ? Transport::tls : Transport::plain;
  if (bridge_.transport == Transport::plain) {
    if (names_tls_setting_) {  // Mosquitto would send its password and messages in plain text.
      report.error(keys_.where(),
                   fmt::format("the bridge {} has TLS settings but no bridge_cafile", quote(bridge_.name)),
                   "add bridge_cafile or bridge_capath, or remove its TLS settings");
    }
    bridge_.verify_name = bridge_.allow_tls12 = true;
  }
  if (bridge_.password.given() && bridge_.user_name.empty() && bridge_.version != BridgeVersion::v5) {
    report.warn(keys_.where("password"), "remote_password has no effect without remote_username",
                "add remote_username");
    bridge_.password = {};
  }
  if (bridge_.client_id.empty()) {
    bridge_.client_id = fmt::format("{}.{}", files_.host_name(), bridge_.name);
  }
  bridge_.queue_while_down = !local_clean_session_.value_or(bridge_.clean_session);
  bridge_.notify_remote = bridge_.notify && !notifies_only_here_;
  complete_bridge(bridge_, keys_, report);
  return std::move(bridge_);
}

}  // namespace ternmq::config
