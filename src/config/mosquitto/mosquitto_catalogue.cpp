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
     "maximum_qos max_topic_alias set_tcp_nodelay websockets_origin"},
    {"TLS",
     "certfile keyfile cafile capath crlfile tls_version ciphers ciphers_tls1.3 require_certificate "
     "use_identity_as_username use_subject_as_username"},
    {"Access",
     "allow_anonymous listener_allow_anonymous password_file acl_file per_listener_settings "
     "allow_zero_length_clientid auto_id_prefix listener_auto_id_prefix use_username_as_clientid"},
    {"Limits",
     "max_queued_messages max_queued_bytes max_inflight_messages max_packet_size message_size_limit "
     "max_keepalive global_max_clients global_max_connections persistent_client_expiration "
     "queue_qos0_messages retain_available memory_limit"},
    {"Storage", "persistence retained_persistence persistence_location persistence_file"},
    {"Logging", "log_dest log_type log_facility log_timestamp log_timestamp_format connection_messages sys_interval"},
    {"Process", "user pid_file include_dir"},
    {"Bridges",
     "connection address addresses topic remote_clientid clientid local_clientid remote_username username "
     "remote_password password cleansession local_cleansession keepalive_interval restart_timeout "
     "try_private notifications notifications_local_only notification_topic bridge_protocol_version "
     "bridge_outgoing_retain bridge_max_packet_size"},
    {"Bridges' TLS",
     "bridge_cafile bridge_capath bridge_tls_use_os_certs bridge_certfile bridge_keyfile "
     "bridge_insecure bridge_tls_version bridge_alpn"},
});

enum class Verdict : std::uint8_t { warned, refused, refused_for_security };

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
    {"auth_plugin plugin global_plugin plugin_load plugin_use auth_opt_ plugin_opt_", Verdict::refused_for_security, "there are no plugins", "use password_file and acl_file"},
    {"psk_file psk_hint bridge_identity bridge_psk", Verdict::refused_for_security, "there are no pre-shared keys", "use certificates or passwords"},
    {"mount_point", Verdict::refused_for_security, "all listeners share one topic tree", "restrict the clients' topics with an acl_file"},
    {"clientid_prefixes", Verdict::refused_for_security, "client ids are not used for authentication", "use password_file"},
    {"bind_interface", Verdict::refused_for_security, "a listener binds addresses, not interfaces", "write the interface's address after the listener's port"},
    {"bridge_bind_address", Verdict::refused_for_security, "the system chooses a bridge's source address", with_care},
    {"check_retain_source", Verdict::refused_for_security, "a retained message is still delivered after its publisher loses access", with_care, off},
    {"tls_engine tls_engine_kpass_sha1 tls_keyform", Verdict::refused_for_security, "keys are read from PEM files", "name the key's file with keyfile", "pem"},
    {"bridge_require_ocsp", Verdict::refused_for_security, "a bridge does not check OCSP status", with_care, off},
    {"bridge_ciphers bridge_ciphers_tls1.3", Verdict::refused_for_security, "a bridge's ciphers cannot be chosen", "remove it, and set bridge_tls_version tlsv1.3 to exclude older ciphers"},
    {"proxy_protocol_v2_require_tls", Verdict::refused_for_security, "only the address is taken from a PROXY header", "remove it, and make the proxy refuse plain connections", off},
    {"accept_protocol_versions", Verdict::refused_for_security, "every listener accepts MQTT 3.1, 3.1.1 and 5", with_care, "3,4,5"},
    {"start_type", Verdict::refused, "a bridge always stays connected", "write start_type automatic", "automatic"},
    {"idle_timeout threshold", Verdict::warned, "a bridge always stays connected"},
    {"round_robin", Verdict::warned, "a bridge tries its addresses in turn, and stays with the one that answers", "remove it", "true 1"},
    {"local_username local_password", Verdict::warned, "a bridge needs no local login, and only its topic lines limit what it forwards"},
    {"bridge_attempt_unsubscribe", Verdict::warned, "a bridge never unsubscribes", "remove it", off},
    {"bridge_max_topic_alias bridge_receive_maximum bridge_session_expiry_interval bridge_reload_type bridge_tcp_keepalive bridge_tcp_user_timeout", Verdict::warned, "a bridge cannot be tuned in this way"},
    {"autosave_interval autosave_on_changes", Verdict::warned, "every change is saved before it is acknowledged", "remove it", "false"},
    {"dhparamfile", Verdict::warned, "TLS 1.2 offers no DHE suites, only ECDHE"},
    {"disable_client_cert_date_checks", Verdict::warned, "a certificate's dates are always checked", "renew the clients' certificates", off},
    {"auth_plugin_deny_special_chars", Verdict::warned, "there are no plugins"},
    {"enable_control_api", Verdict::warned, "there are no $CONTROL topics", "remove it", off},
    {"allow_duplicate_messages", Verdict::warned, "overlapping subscriptions give one copy of a message", "remove it", off},
    {"upgrade_outgoing_qos", Verdict::warned, "no message is sent above the QoS that it was published with", "remove it", off},
    {"max_inflight_bytes", Verdict::warned, "a client has at most 16 MiB in flight", "use max_queued_bytes", "0"},
    {"max_topic_alias_broker", Verdict::warned, "no topic aliases are sent", "remove it", "0"},
    {"retain_expiry_interval", Verdict::warned, "expired retained messages are always freed"},
    {"http_dir", Verdict::warned, "a WebSocket listener serves no files", "serve them with a web server"},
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

bool is_harmless(const MosquittoOption& option, const Unsupported& entry) {
  std::string unspaced(option.value);
  std::erase(unspaced, ' ');
  return !entry.harmless.empty() &&
         (is_among(option.first_word(), entry.harmless) || is_among(unspaced, entry.harmless));
}

}  // namespace

bool report_if_unsupported(const MosquittoOption& option) {
  const auto entry =
      std::ranges::find_if(unsupported, [&](const Unsupported& it) { return is_among(option.name, it.names); });
  if (entry == unsupported.end()) {
    return false;
  }
  if (is_harmless(option, *entry)) {
    return true;
  }
  if (entry->verdict == Verdict::warned) {
    option.warn(fmt::format("has no effect: {}", entry->why), std::string(entry->fix));
  } else {
    const std::string_view kind = entry->verdict == Verdict::refused ? "" : "a security setting that is ";
    option.error(fmt::format("is {}not supported: {}", kind, entry->why), std::string(entry->fix));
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
