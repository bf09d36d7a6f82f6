#include "config/mosquitto/mosquitto_catalogue.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace ternmq::config {
namespace {

struct Honoured {
  std::string_view area;
  std::string_view names;  // Separated by spaces.
};

constexpr auto honoured = std::to_array<Honoured>({
    {"Listeners",
     "listener port bind_address socket_domain protocol enable_proxy_protocol max_connections max_qos "
     "maximum_qos max_topic_alias max_topic_alias_broker set_tcp_nodelay websockets_origin bind_interface "
     "mount_point accept_protocol_versions"},
    {"TLS",
     "certfile keyfile cafile capath crlfile tls_version ciphers ciphers_tls1.3 require_certificate "
     "use_identity_as_username use_subject_as_username psk_file psk_hint"},
    {"Access",
     "allow_anonymous listener_allow_anonymous password_file acl_file per_listener_settings "
     "allow_zero_length_clientid auto_id_prefix listener_auto_id_prefix use_username_as_clientid "
     "clientid_prefixes check_retain_source"},
    {"Plugins", "plugin auth_plugin global_plugin plugin_load plugin_use plugin_opt_ auth_opt_"},
    {"Limits",
     "max_queued_messages max_queued_bytes max_inflight_messages max_packet_size message_size_limit "
     "max_keepalive global_max_clients global_max_connections persistent_client_expiration "
     "queue_qos0_messages retain_available memory_limit upgrade_outgoing_qos"},
    {"Storage", "persistence retained_persistence persistence_location persistence_file"},
    {"Logging", "log_dest log_type log_facility log_timestamp log_timestamp_format connection_messages sys_interval"},
    {"Process", "user pid_file include_dir"},
    {"Bridges",
     "connection address addresses topic remote_clientid clientid local_clientid remote_username username "
     "remote_password password cleansession local_cleansession keepalive_interval restart_timeout "
     "try_private notifications notifications_local_only notification_topic bridge_protocol_version "
     "bridge_outgoing_retain bridge_max_packet_size start_type threshold idle_timeout round_robin "
     "bridge_bind_address bridge_receive_maximum bridge_session_expiry_interval bridge_max_topic_alias"},
    {"Bridges' TLS",
     "bridge_cafile bridge_capath bridge_tls_use_os_certs bridge_certfile bridge_keyfile "
     "bridge_insecure bridge_tls_version bridge_alpn bridge_ciphers bridge_ciphers_tls1.3 bridge_identity bridge_psk"},
});

enum class Verdict : std::uint8_t { warned, refused };

struct Unsupported {
  std::string_view names;
  Verdict verdict;
  std::string_view why;
  std::string_view fix = "remove it";
  std::string_view harmless;  // Values that pass, because they ask for what we do anyway.
};

constexpr std::string_view off = "false 0";
constexpr std::string_view with_care = "remove it, after checking that your security does not rely on it";

// clang-format off
constexpr auto unsupported = std::to_array<Unsupported>({
    {"tls_engine tls_engine_kpass_sha1 tls_keyform", Verdict::refused, "keys are read from files", "name the key's file with keyfile", "pem"},
    {"bridge_require_ocsp", Verdict::refused, "a bridge does not check OCSP status", with_care, off},
    {"proxy_protocol_v2_require_tls", Verdict::refused, "only the address is taken from a PROXY header", "remove it, and make the proxy refuse plain connections", off},
    {"local_username local_password", Verdict::warned, "a bridge needs no local login, and only its topic lines limit what it forwards"},
    {"bridge_attempt_unsubscribe", Verdict::warned, "a bridge never unsubscribes", "remove it", off},
    {"bridge_reload_type bridge_tcp_keepalive bridge_tcp_user_timeout", Verdict::warned, "a bridge cannot be tuned in this way"},
    {"autosave_interval autosave_on_changes", Verdict::warned, "every change is saved before it is acknowledged", "remove it", "false"},
    {"dhparamfile", Verdict::warned, "TLS 1.2 offers no DHE suites, only ECDHE"},
    {"disable_client_cert_date_checks", Verdict::warned, "a certificate's dates are always checked", "renew the clients' certificates", off},
    {"auth_plugin_deny_special_chars", Verdict::warned, "it applies to none of the built-in plugins"},
    {"enable_control_api", Verdict::warned, "only dynamic security has a $CONTROL topic", "remove it", off},
    {"allow_duplicate_messages", Verdict::warned, "overlapping subscriptions give one copy of a message", "remove it", off},
    {"max_inflight_bytes", Verdict::warned, "a client has at most 16 MiB in flight", "use max_queued_bytes", "0"},
    {"retain_expiry_interval", Verdict::warned, "expired retained messages are always freed"},
    {"http_dir", Verdict::warned, "a listener serves no files", "serve them with a web server"},
    {"websockets_log_level websockets_headers_size packet_buffer_size", Verdict::warned, "it tunes Mosquitto's internals"},
    {"retry_interval store_clean_interval", Verdict::warned, "Mosquitto 2 does not use it either"},
});
// clang-format on

std::string in_code_marks(std::string_view words) {
  std::string text;
  for (const std::string_view word : split(words, ' ')) {
    text += fmt::format("{}`{}{}`", text.empty() ? "" : ", ", word, word.ends_with('_') ? "*" : "");
  }
  return text;
}

}  // namespace

bool report_if_unsupported(const MosquittoOption& option) {
  const auto entry =
      std::ranges::find_if(unsupported, [&](const Unsupported& it) { return is_among(option.name, it.names); });
  if (entry == unsupported.end()) {
    return false;
  }
  if (!entry->harmless.empty() && is_among(option.first_word(), entry->harmless)) {
    return true;
  }
  if (entry->verdict == Verdict::warned) {
    option.warn(fmt::format("has no effect: {}", entry->why), std::string(entry->fix));
  } else {
    option.error(fmt::format("is a security setting that is not supported: {}", entry->why), std::string(entry->fix));
  }
  return true;
}

std::vector<std::string_view> mosquitto_option_names() {
  std::vector<std::string_view> names;
  const auto add = [&](const auto& entry) { std::ranges::copy(split(entry.names, ' '), std::back_inserter(names)); };
  std::ranges::for_each(honoured, add);
  std::ranges::for_each(unsupported, add);
  return names;
}

std::string mosquitto_reference() {
  std::string text = "### Honoured\n\n| Area | Options |\n|---|---|\n";
  for (const Honoured& entry : honoured) {
    text += fmt::format("| {} | {} |\n", entry.area, in_code_marks(entry.names));
  }
  for (const bool warned : {false, true}) {
    text += fmt::format("\n### {}\n\n| Options | Why | Values accepted silently |\n|---|---|---|\n",
                        warned ? "Ignored, with a warning" : "Refused: ternmq does not start");
    for (const Unsupported& entry : unsupported) {
      if (warned == (entry.verdict == Verdict::warned)) {
        text += fmt::format("| {} | {} | {} |\n", in_code_marks(entry.names), entry.why,
                            entry.harmless.empty() ? "" : in_code_marks(entry.harmless));
      }
    }
  }
  return text;
}

}  // namespace ternmq::config
