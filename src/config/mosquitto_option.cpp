#include "config/mosquitto_option.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "config/files.hpp"

namespace ternmq::config {
namespace {

struct Unsupported {
  std::string_view names;  // Separated by spaces. One that ends in '_' is a prefix.
  bool stops_start;
  std::string_view what;
  std::string_view fix;
};

constexpr auto unsupported = std::to_array<Unsupported>({
    {"auth_plugin plugin global_plugin plugin_load plugin_use auth_opt_ plugin_opt_ auth_plugin_deny_special_chars",
     true, "is a security setting that is not supported: there are no plugins", "use password_file and acl_file"},
    {"psk_file psk_hint", true, "is a security setting that is not supported", "use certificates or passwords"},
    {"crlfile mount_point clientid_prefixes bind_interface check_retain_source tls_engine tls_engine_kpass_sha1 "
     "tls_keyform dhparamfile enable_proxy_protocol",
     true, "is a security setting that is not supported", "remove it only if nothing depends on it"},
    {"connection address addresses topic bridge_ cleansession clientid idle_timeout keepalive_interval "
     "local_cleansession local_clientid local_password local_username notification_topic notifications "
     "notifications_local_only password remote_clientid remote_password remote_username restart_timeout round_robin "
     "start_type threshold try_private username",
     true, "belongs to a bridge, and bridges are not supported", "let the other broker make the bridge to this one"},
    {"autosave_interval autosave_on_changes", false, "has no effect: all is saved before it is acknowledged",
     "remove it"},
    {"sys_interval", false, "has no effect: there are no $SYS topics", "remove it"},
    {"allow_duplicate_messages upgrade_outgoing_qos max_inflight_bytes memory_limit retry_interval "
     "store_clean_interval http_dir websockets_log_level websockets_headers_size",
     false, "is not supported, and has no effect", "remove it"},
});

// Switched off, these ask for nothing that we lack.
constexpr std::string_view harmless_when_off =
    "check_retain_source autosave_on_changes sys_interval allow_duplicate_messages "
    "upgrade_outgoing_qos max_inflight_bytes memory_limit";

bool is_among(std::string_view name, std::string_view names) {
  return std::ranges::any_of(
      split(names, ' '), [&](std::string_view it) { return it.ends_with('_') ? name.starts_with(it) : name == it; });
}

}  // namespace

void MosquittoOption::error(std::string_view what, std::string fix) const {
  report.error(source, fmt::format("{} {}", name, what), std::move(fix));
}

void MosquittoOption::warn(std::string_view what, std::string fix) const {
  report.warn(source, fmt::format("{} {}", name, what), std::move(fix));
}

std::string_view MosquittoOption::first_word() const {
  std::string_view rest = value;
  return take_word(rest);
}

std::optional<bool> MosquittoOption::boolean() const {
  const auto word = one_of({"true", "false", "1", "0"});
  return word ? std::optional{*word == "true" || *word == "1"} : std::nullopt;
}

std::optional<std::uint64_t> MosquittoOption::number(std::uint64_t min, std::uint64_t max) const {
  const auto number = parse_number<std::uint64_t>(first_word());
  if (!number || *number < min || *number > max) {
    error(fmt::format("cannot be {}", quote(first_word())),
          fmt::format("write a whole number from {} to {}, without a unit", min, max));
    return std::nullopt;
  }
  return number;
}

std::optional<std::uint64_t> MosquittoOption::limit(std::uint64_t min, std::uint64_t max) const {
  if (min > 0 && (first_word() == "0" || first_word() == "-1")) {
    return max;
  }
  if (min > 0 && parse_number<std::uint64_t>(first_word()) > max) {
    warn(fmt::format("is lowered to {}", max), "write 0 for the highest limit");
    return max;
  }
  return number(min, max);
}

std::optional<std::string_view> MosquittoOption::one_of(std::initializer_list<std::string_view> words) const {
  if (std::ranges::find(words, first_word()) != words.end()) {
    return first_word();
  }
  std::string all;
  for (const std::string_view word : words) {
    all += fmt::format("{} {}", all.empty() ? "choose from" : ",", word);
  }
  error(fmt::format("cannot be {}", quote(first_word())), all);
  return std::nullopt;
}

std::optional<std::uint32_t> MosquittoOption::period_s() const {
  constexpr std::string_view units = "hdwmy";
  constexpr std::array<std::uint64_t, 5> unit_hours{1, 24, 168, 720, 8760};
  const std::string_view word = first_word();
  const std::size_t unit = units.find(word.substr(word.size() - 1));
  const auto count = parse_number<std::uint32_t>(word.substr(0, word.size() - 1));
  if (unit == std::string_view::npos || count.value_or(0) == 0) {
    error(fmt::format("cannot be {}", quote(word)), "write a number and h, d, w, m (months) or y, as in 14d");
    return std::nullopt;
  }
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(count.value_or(0) * unit_hours[unit] * 3600, UINT32_MAX));
}

bool judge_unsupported(const MosquittoOption& option) {
  const auto* const entry =
      std::ranges::find_if(unsupported, [&](const Unsupported& it) { return is_among(option.name, it.names); });
  if (entry == unsupported.end()) {
    return false;
  }
  const std::string_view word = option.first_word();
  const bool is_off = is_among(option.name, harmless_when_off) && (word == "false" || word == "0");
  if (!is_off && (option.name != "tls_keyform" || word != "pem")) {
    (option.*(entry->stops_start ? &MosquittoOption::error : &MosquittoOption::warn))(entry->what,
                                                                                      std::string(entry->fix));
  }
  return true;
}

std::vector<std::string_view> unsupported_option_names() {
  std::vector<std::string_view> names;
  for (const Unsupported& entry : unsupported) {
    std::ranges::copy(split(entry.names, ' '), std::back_inserter(names));
  }
  return names;
}

}  // namespace ternmq::config
