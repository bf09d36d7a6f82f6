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

const std::array<MosquittoBridge::Handler, 10> MosquittoBridge::handlers{{
    {"address addresses", &MosquittoBridge::set_addresses},
    {"topic", &MosquittoBridge::add_topic},
    {"remote_clientid clientid local_clientid remote_username username notification_topic bridge_bind_address",
     &MosquittoBridge::set_text},
    {"cleansession local_cleansession try_private notifications notifications_local_only bridge_outgoing_retain "
     "bridge_insecure round_robin",
     &MosquittoBridge::set_flag},
    {"keepalive_interval bridge_max_packet_size bridge_receive_maximum bridge_session_expiry_interval "
     "bridge_max_topic_alias threshold idle_timeout",
     &MosquittoBridge::set_number},
    {"restart_timeout", &MosquittoBridge::set_retries},
    {"start_type", &MosquittoBridge::set_start},
    {"bridge_protocol_version bridge_tls_version", &MosquittoBridge::set_version},
    {"remote_password password", &MosquittoBridge::set_secret},
    {"bridge_cafile bridge_capath bridge_tls_use_os_certs bridge_certfile bridge_keyfile bridge_alpn "
     "bridge_ciphers bridge_ciphers_tls1.3 bridge_identity bridge_psk",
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
  BridgeTopic& topic = bridge_.topics.emplace_back();
  const char* const form = "write topic FILTER [out|in|both [QOS [LOCAL_PREFIX REMOTE_PREFIX]]]";
  if (!filter) {
    option.error("has a quote that is not closed", form);
  } else if (!direction) {
    option.error(fmt::format("cannot have the direction {}", quote(direction_word)), form);
  } else if (const auto qos =
                 Option{"topic's QoS", qos_word.empty() ? "0" : qos_word, option.source, option.report}.number(0, 2)) {
    topic = {.filter = std::string(*filter), .direction = *direction, .qos = static_cast<std::uint32_t>(*qos)};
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
  } else if (option.name == "bridge_bind_address") {
    set("bind", bridge_.bind);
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
  } else if (option.name == "round_robin") {
    is_round_robin_ = on;
  } else {
    bridge_.verify_name = !on;
  }
}

void MosquittoBridge::set_number(const Option& option) {
  // Mosquitto raises a value that is below `least`.
  const auto read = [&](std::uint64_t least, std::uint64_t most) {
    return static_cast<std::uint32_t>(std::max(option.number(0, most).value_or(0), least));
  };
  if (option.name == "keepalive_interval") {
    bridge_.keep_alive_s = read(5, UINT16_MAX);
  } else if (option.name == "bridge_receive_maximum") {
    bridge_.receive_max = read(0, UINT16_MAX);
  } else if (option.name == "bridge_session_expiry_interval") {
    bridge_.session_expiry_s = read(0, UINT32_MAX);
  } else if (option.name == "bridge_max_topic_alias") {
    bridge_.topic_aliases_max = read(0, UINT16_MAX);
  } else if (option.name == "bridge_max_packet_size") {
    const std::uint32_t no_limit = Bridge{}.packet_bytes_max;
    bridge_.packet_bytes_max = static_cast<std::uint32_t>(option.limit(20, no_limit).value_or(no_limit));
  } else {
    (option.name == "threshold" ? bridge_.lazy_threshold : bridge_.lazy_idle_s) = read(1, 1'000'000'000);
  }
}

void MosquittoBridge::set_start(const Option& option) {
  const auto type = option.one_of({"automatic", "lazy", "once"});
  bridge_.start = type == "lazy" ? BridgeStart::lazy : BridgeStart::automatic;
  if (type == "once") {
    bridge_.start = BridgeStart::once;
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
    const std::string path = files_.environment("SSL_CERT_FILE").value_or(std::string(system_authorities));
    system_ca_file_ = {.path = option.boolean().value_or(false) ? path : "", .named_at = option.source};
    return;
  }
  if (option.name != "bridge_keyfile" && !is_first(option.name, option)) {  // 2.1 takes the last key.
    return;
  }
  names_tls_setting_ = true;
  if (option.name == "bridge_alpn" || option.name == "bridge_identity") {
    (option.name == "bridge_alpn" ? bridge_.alpn : bridge_.psk_identity) = option.value;
  } else if (option.name.starts_with("bridge_ciphers")) {
    (option.name == "bridge_ciphers" ? bridge_.tls12_ciphers : bridge_.tls13_ciphers) = option.value;
  } else if (option.name == "bridge_psk") {
    bridge_.psk = {option.source.file, std::string(option.value), option.source};
  } else if (option.name == "bridge_cafile" || option.name == "bridge_capath") {
    (option.name == "bridge_cafile" ? ca_file_ : ca_path_) = option.file();
  } else {
    (option.name == "bridge_certfile" ? bridge_.certificate : bridge_.key) = option.file();
  }
}

Bridge MosquittoBridge::finish(Report& report) {
  add_authorities(files_, system_ca_file_, {}, bridge_.ca, report);
  add_authorities(files_, ca_file_, ca_path_, bridge_.ca, report);
  load_named(files_, bridge_.certificate, report, true);
  load_named(files_, bridge_.key, report, true);
  const bool has_tls = bridge_.ca.given() || bridge_.psk.given() || !bridge_.psk_identity.empty();
  bridge_.transport = has_tls ? Transport::tls : Transport::plain;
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
  if (!bridge_.fallback.empty()) {
    bridge_.failover = is_round_robin_ ? Failover::round_robin : Failover::prefer_first;
  }
  bridge_.queue_while_down =
      bridge_.start == BridgeStart::lazy || !local_clean_session_.value_or(bridge_.clean_session);
  bridge_.notify_remote = bridge_.notify && !notifies_only_here_;
  complete_bridge(bridge_, keys_, report);
  return std::move(bridge_);
}

}  // namespace ternmq::config
