#include "config/mosquitto/mosquitto_reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <set>

#include "base/text.hpp"
#include "config/mosquitto/mosquitto_bridge.hpp"
#include "config/mosquitto/mosquitto_catalogue.hpp"
#include "config/mosquitto/mosquitto_listener.hpp"
#include "config/mosquitto/mosquitto_option.hpp"
#include "config/schema/schema.hpp"
#include "config/validate/origin.hpp"
#include "config/validate/strict_rules.hpp"

namespace ternmq::config {
namespace {

using Option = MosquittoOption;

constexpr std::uint8_t level_bit(LogLevel level) {
  return static_cast<std::uint8_t>(1U << static_cast<unsigned>(level));
}

Config mosquitto_defaults() {
  Config config{.dialect = Dialect::mosquitto};
  config.server = {.client_id_scope = ClientIdScope::global, .tcp_nodelay = false, .user = "mosquitto"};
  config.access.login_failures_max = 0;
  config.limits.packet_bytes_max = 256 * mib;
  config.limits.client_id_bytes_max = UINT16_MAX;
  config.limits.in_flight_max = 20;
  config.limits.sent_topic_aliases_max = 0;
  config.limits.connect_timeout_s = 90;
  return config;
}

// As in Mosquitto, most listener options open the default listener if they come before any `listener` line.
MosquittoListener& opened(MosquittoListener& draft, const Option& option) {
  if (draft.listener.source.line == 0) {
    draft.listener.source = option.source;
  }
  return draft;
}

std::string id_prefix_of(const Option& option) {
  if (option.value.size() > id_prefix_bytes_max || !is_clean_utf8(option.value)) {
    option.error("must be at most 50 bytes of UTF-8", "shorten it");
  }
  return std::string(option.value);
}

class ConfReader {
 public:
  ConfReader(FileSystem& files, Report& report) : files_(files), report_(report) {}

  void read(const File& file);
  Config finish(const File& file, std::span<const std::uint16_t> ports);

 private:
  struct Handler {
    std::string_view names;  // Separated by spaces.
    void (ConfReader::*handle)(const Option&);
  };
  static const std::array<Handler, 23> handlers;

  void apply(const Option& option);
  template <typename Owner>
  bool apply_field(const Section<Owner>& section, Owner& owner, const Option& option);
  void report_unknown(const Option& option);

  void start_listener(const Option& option);
  void set_default_listener(const Option& option);
  void set_socket(const Option& option);
  void set_proxy(const Option& option);
  void add_origin(const Option& option);
  void set_versions(const Option& option);
  void set_listener_text(const Option& option);
  void set_tls_file(const Option& option);
  void set_tls_version(const Option& option);
  void set_listener_flag(const Option& option);
  void set_per_listener(const Option& option);
  void set_security(const Option& option);
  void set_listener_security(const Option& option);
  void set_client_id_prefix(const Option& option);
  void apply_to_plugins(const Option& option);
  void set_log_destination(const Option& option);
  void set_log_type(const Option& option);
  void set_log_format(const Option& option);
  void set_expiration(const Option& option);
  void set_memory_limit(const Option& option);
  void set_persistence(const Option& option);
  void include_directory(const Option& option);
  void start_bridge(const Option& option);
  void apply_to_bridge(const Option& option);

  // Reports a repeat: Mosquitto refuses a second value for a string option.
  bool is_first(const void* owner, const Option& option);
  // Warns of a repeat, for the options of which Mosquitto 2.1 takes the last.
  void note_repeat(const void* owner, const Option& option);
  // Reports an option that needs a `listener` line above it.
  bool has_listener(const Option& option);
  void add_default_listeners(const File& file, std::span<const std::uint16_t> ports);
  void finish_storage();

  FileSystem& files_;
  Report& report_;
  Config config_ = mosquitto_defaults();
  MosquittoListener default_;
  std::deque<MosquittoListener> listeners_;
  MosquittoListener* current_ = &default_;
  std::deque<MosquittoBridge> bridges_;
  MosquittoBridge* current_bridge_ = nullptr;
  MosquittoSecurity global_;
  MosquittoPlugins plugins_;
  std::string client_id_prefix_;
  std::set<std::pair<const void*, std::string>> texts_set_;
  bool default_is_named_ = false;
  bool per_listener_ = false;
  std::string included_directory_;  // Set while its files are read.
  bool log_destination_set_ = false;
  bool log_type_set_ = false;
  bool persists_ = false;
  std::string persistence_location_;
  std::string persistence_file_ = "mosquitto.db";
};

const std::array<ConfReader::Handler, 23> ConfReader::handlers{{
    {"listener", &ConfReader::start_listener},
    {"port bind_address", &ConfReader::set_default_listener},
    {"protocol socket_domain max_connections max_topic_alias_broker", &ConfReader::set_socket},
    {"enable_proxy_protocol", &ConfReader::set_proxy},
    {"websockets_origin", &ConfReader::add_origin},
    {"accept_protocol_versions", &ConfReader::set_versions},
    {"mount_point psk_hint ciphers ciphers_tls1.3", &ConfReader::set_listener_text},
    {"certfile keyfile crlfile cafile capath", &ConfReader::set_tls_file},
    {"tls_version", &ConfReader::set_tls_version},
    {"require_certificate use_identity_as_username use_subject_as_username use_username_as_clientid",
     &ConfReader::set_listener_flag},
    {"per_listener_settings", &ConfReader::set_per_listener},
    {"allow_anonymous password_file acl_file psk_file allow_zero_length_clientid auto_id_prefix",
     &ConfReader::set_security},
    {"listener_allow_anonymous listener_auto_id_prefix", &ConfReader::set_listener_security},
    {"clientid_prefixes", &ConfReader::set_client_id_prefix},
    {"plugin auth_plugin global_plugin plugin_load plugin_use plugin_opt_ auth_opt_", &ConfReader::apply_to_plugins},
    {"log_dest", &ConfReader::set_log_destination},
    {"log_type", &ConfReader::set_log_type},
    {"log_timestamp_format log_facility", &ConfReader::set_log_format},
    {"persistent_client_expiration", &ConfReader::set_expiration},
    {"memory_limit", &ConfReader::set_memory_limit},
    {"persistence retained_persistence persistence_location persistence_file", &ConfReader::set_persistence},
    {"include_dir", &ConfReader::include_directory},
    {"connection", &ConfReader::start_bridge},
}};

void ConfReader::read(const File& file) {
  plugins_.start_file();
  warn_where_mosquitto_differs(file, report_);
  for (const Line& line : lines_of(file)) {
    if (!line.is_blank_or_comment()) {
      std::string_view value = line.text;
      const std::string_view name = take_word(value);
      apply({name == "maximum_qos" ? "max_qos" : name, value, line.source, report_});
    }
  }
}

void ConfReader::apply(const Option& option) {
  if (report_if_unsupported(option)) {
    return;
  }
  const auto handler =
      std::ranges::find_if(handlers, [&](const Handler& it) { return is_among(option.name, it.names); });
  if (handler != handlers.end() || MosquittoBridge::takes(option.name)) {
    if (option.value.empty()) {
      option.error("has no value", "write the value after it, on the same line");
    } else if (handler != handlers.end()) {
      (this->*handler->handle)(option);
    } else {
      apply_to_bridge(option);
    }
    return;
  }
  bool applied = apply_field(listener_section, current_->listener, option);
  if (applied && option.name != "max_topic_alias" && (option.name != "max_qos" || current_->listener.qos_max != 2)) {
    opened(*current_, option);
  }
  for_each_single_section(config_,
                          [&](const auto& section, auto& owner) { applied |= apply_field(section, owner, option); });
  if (!applied) {
    report_unknown(option);
  }
}

template <typename Owner>
bool ConfReader::apply_field(const Section<Owner>& section, Owner& owner, const Option& option) {
  const Field<Owner>* const field = section.find(&FieldSpec::mosquitto, option.name);
  if (field == nullptr) {
    return false;
  }
  const auto assign = [&]<typename Pointer>(Pointer slot) {
    if constexpr (std::is_same_v<Pointer, bool*>) {
      *slot = option.boolean().value_or(*slot);
    } else if constexpr (std::is_same_v<Pointer, std::string*>) {
      if (option.value.empty()) {
        option.error("has no value", "write the value after it, on the same line");
      } else if (is_first(&owner, option)) {
        *slot = option.value;
      }
    } else if constexpr (std::is_unsigned_v<std::remove_pointer_t<Pointer>>) {
      *slot =
          static_cast<std::remove_pointer_t<Pointer>>(option.limit(field->spec.min, field->spec.max).value_or(*slot));
    }
  };
  std::visit(assign, field->slot(owner));
  return true;
}

void ConfReader::report_unknown(const Option& option) {
  const bool looks_like_toml =
      option.name.starts_with('[') || option.name.contains('=') || option.value.starts_with('=');
  // A key or a password file may have been given by mistake, so only what looks like an option's name is shown.
  const bool looks_like_name = option.name.size() <= 40 && option.name.find_first_of(":$=+/") == std::string_view::npos;
  report_.error(
      option.source,
      looks_like_name ? "there is no option " + quote(option.name) : "this line does not start with an option",
      looks_like_toml ? "write NAME VALUE without =; a TOML file's name must end in .toml"
                      : suggest(option.name, mosquitto_option_names(), "see mosquitto.conf(5) for the options"));
}

bool ConfReader::is_first(const void* owner, const Option& option) {
  const bool first = texts_set_.emplace(owner, option.name).second;
  if (!first) {
    option.error("is set twice", "keep one; an option of a listener goes below that listener's line");
  }
  return first;
}

void ConfReader::note_repeat(const void* owner, const Option& option) {
  if (!texts_set_.emplace(owner, option.name).second) {
    option.warn("is set twice, and the last counts",
                "keep one; an option of a listener goes below that listener's line");
  }
}

bool ConfReader::has_listener(const Option& option) {
  if (current_ == &default_) {
    option.error("belongs to no listener", "move it below the listener line that it is meant for");
  }
  return current_ != &default_;
}

void ConfReader::start_listener(const Option& option) {
  current_ = &opened(listeners_.emplace_back(), option);
  Listener& listener = current_->listener;
  std::string_view rest = option.value;
  const bool is_socket = take_word(rest) == "0";
  const std::string_view place = rest.starts_with('#') ? "" : take_word(rest);
  if (is_socket) {
    listener.port = 0;
    listener.path = place;
    if (place.empty()) {
      option.error("0 has no path", "write the Unix socket's path after the 0, or name a port");
    }
    return;
  }
  listener.port = static_cast<std::uint32_t>(option.number(1, UINT16_MAX).value_or(0));
  if (!place.empty()) {
    listener.bind = {std::string(place)};
  }
}

void ConfReader::set_default_listener(const Option& option) {
  default_is_named_ = true;
  Listener& listener = opened(default_, option).listener;
  if (option.name == "port") {
    listener.port = static_cast<std::uint32_t>(option.number(1, UINT16_MAX).value_or(0));
  } else if (is_first(&default_, option)) {
    listener.bind = {std::string(option.first_word())};
  }
}

void ConfReader::set_socket(const Option& option) {
  if (option.name == "protocol") {
    const auto protocol = option.one_of({"mqtt", "websockets", "http_api"});
    current_->listener.protocol = Protocol::mqtt;
    if (protocol == "websockets" || protocol == "http_api") {
      opened(*current_, option).listener.protocol = protocol == "http_api" ? Protocol::http : Protocol::websocket;
    }
  } else if (option.name == "max_topic_alias_broker") {
    current_->listener.sent_topic_aliases_max = static_cast<std::uint32_t>(option.number(0, UINT16_MAX).value_or(0));
  } else if (option.name == "socket_domain") {
    opened(*current_, option).listener.family = option.one_of({"ipv4", "ipv6"}) == "ipv4" ? Family::ipv4 : Family::ipv6;
  } else if (option.first_word().starts_with('-')) {
    current_->listener.connections_max = Listener{}.connections_max;
  } else {
    // Mosquitto takes 0 for no limit too.
    const auto limit = static_cast<std::uint32_t>(option.number(0, INT32_MAX).value_or(0));
    const std::uint32_t no_limit = Listener{}.connections_max;
    opened(*current_, option).listener.connections_max = limit == 0 ? no_limit : std::min(limit, no_limit);
  }
}

// Both versions of the PROXY header are accepted, whichever the option names.
void ConfReader::set_proxy(const Option& option) {
  if (current_ == &default_ || !current_->listener.path.empty()) {
    option.error("belongs to no listener with a port", "move it below the listener line that it is meant for");
  } else if (option.number(1, 2)) {
    current_->listener.proxy_from = {Network{.prefix_bits = 0}, Network{Address::v4({}), 96}};
  }
}

void ConfReader::add_origin(const Option& option) {
  if (has_listener(option)) {
    current_->listener.origins.push_back(read_origin(option.first_word(), option.source, report_));
  }
}

void ConfReader::set_versions(const Option& option) {
  std::string levels(option.value.substr(0, option.value.find('#')));
  std::ranges::replace_if(levels, [](char c) { return c == ',' || c == '\t'; }, ' ');
  std::vector<std::string>& versions = current_->listener.versions = {};
  for (const auto& [level, version] : {std::pair{"3", "3.1"}, {"4", "3.1.1"}, {"5", "5"}}) {
    if (std::ranges::count(split(levels, ' '), level) != 0) {
      versions.emplace_back(version);
    }
  }
  if (has_listener(option) && versions.empty()) {
    option.error("names no version", "choose from 3 for MQTT 3.1, 4 for 3.1.1, and 5");
  }
}

void ConfReader::set_listener_text(const Option& option) {
  note_repeat(current_, option);
  Listener& listener = opened(*current_, option).listener;
  if (option.name == "mount_point") {
    listener.mount_point = option.value;
    check_mount_point(listener.mount_point, option.source, report_);
  } else if (option.name == "psk_hint") {
    listener.psk_hint = option.value;
  } else {
    (option.name == "ciphers" ? listener.tls12_ciphers : listener.tls13_ciphers) = option.value;
  }
}

void ConfReader::set_tls_file(const Option& option) {
  Listener& listener = opened(*current_, option).listener;
  note_repeat(current_, option);
  if (option.name == "certfile" || option.name == "keyfile") {
    (option.name == "certfile" ? listener.certificate : listener.key) = option.file();
  } else if (option.name == "crlfile") {
    listener.crl = option.file();
  } else {
    (option.name == "cafile" ? current_->ca_file : current_->ca_path) = option.file();
  }
}

void ConfReader::set_tls_version(const Option& option) {
  current_->listener.allow_tls12 = option.allows_tls12();
  current_->names_tls_version = true;
}

void ConfReader::set_listener_flag(const Option& option) {
  const bool on = option.boolean().value_or(false);
  Listener& listener = (on ? opened(*current_, option) : *current_).listener;
  if (option.name == "require_certificate") {
    listener.require_certificate = on;
  } else if (option.name == "use_username_as_clientid") {
    listener.user_name_as_client_id = on;
  } else {
    (option.name == "use_identity_as_username" ? current_->uses_common_name : current_->uses_subject) = on;
  }
}

void ConfReader::set_per_listener(const Option& option) {
  const bool on = option.boolean().value_or(false);
  const bool any_set =
      global_.first_set_at || default_.security.first_set_at ||
      std::ranges::any_of(listeners_, [](const auto& it) { return it.security.first_set_at.has_value(); });
  if (on != per_listener_ && any_set) {
    option.error("comes after a security setting", "move it to the top of the file");
  }
  per_listener_ = on;
}

void ConfReader::set_security(const Option& option) {
  MosquittoSecurity& security = per_listener_ ? current_->security : global_;
  security.first_set_at = security.first_set_at.value_or(option.source);
  if (option.name == "allow_anonymous") {
    security.allow_anonymous = option.boolean();
  } else if (option.name == "allow_zero_length_clientid") {
    security.allow_empty_client_id = option.boolean().value_or(true);
  } else if (option.name == "auto_id_prefix") {
    security.assigned_id_prefix = is_first(&security, option) ? id_prefix_of(option) : "";
  } else {
    note_repeat(&security, option);
    File& of_logins = option.name == "psk_file" ? security.psk_file : security.password_file;
    (option.name == "acl_file" ? security.acl_file : of_logins) = option.file();
  }
  if (per_listener_ && (security.password_file.given() || !security.allow_empty_client_id)) {
    opened(*current_, option);
  }
}

void ConfReader::set_listener_security(const Option& option) {
  if (!has_listener(option)) {
    return;
  }
  if (option.name == "listener_allow_anonymous") {
    current_->own_allow_anonymous = option.boolean();
  } else if (is_first(current_, option)) {
    current_->own_id_prefix = id_prefix_of(option);
  }
}

void ConfReader::set_client_id_prefix(const Option& option) {
  note_repeat(this, option);
  client_id_prefix_ = option.value;
}

void ConfReader::apply_to_plugins(const Option& option) {
  const MosquittoPlugin* const plugin = plugins_.apply(option);
  if (plugin == nullptr || (option.name == "plugin_use" && !has_listener(option))) {
    return;
  }
  const bool is_for_listener = option.name == "plugin_use" || (per_listener_ && option.name != "global_plugin");
  MosquittoSecurity& security = is_for_listener ? current_->security : global_;
  security.plugins.insert(std::ranges::upper_bound(security.plugins, plugin->position, {}, &MosquittoPlugin::position),
                          plugin);
  if (option.name == "plugin" || option.name == "auth_plugin") {
    security.first_set_at = security.first_set_at.value_or(option.source);
  }
}

void ConfReader::set_log_destination(const Option& option) {
  Logging& log = config_.log;
  const auto destination = option.one_of({"stderr", "stdout", "syslog", "file", "topic", "dlt", "android", "none"});
  if (!std::exchange(log_destination_set_, true) || destination == "none") {
    log.to_stderr = log.to_stdout = log.to_syslog = log.to_topic = false;
    log.file.clear();
  }
  log.to_stderr |= destination == "stderr";
  log.to_stdout |= destination == "stdout";
  log.to_syslog |= destination == "syslog";
  log.to_topic |= destination == "topic";
  if (destination == "file" && is_first(&log, option)) {
    log.file = trim(option.value.substr(option.first_word().size()));
    if (log.file.empty()) {
      option.error("file has no path", "write log_dest file PATH");
    }
  } else if (destination == "dlt" || destination == "android") {
    option.warn(fmt::format("{} is not supported", option.first_word()), "log to stderr, stdout, syslog or a file");
  }
}

void ConfReader::set_log_type(const Option& option) {
  constexpr std::array<std::string_view, 5> levels{"debug", "information", "notice", "warning", "error"};
  const auto type = option.one_of({"debug", "information", "notice", "warning", "error", "all", "none", "subscribe",
                                   "unsubscribe", "websockets", "internal"});
  Logging& log = config_.log;
  if (!std::exchange(log_type_set_, true) || type == "none") {
    log.level = LogLevel::debug;
    log.muted_levels = UINT8_MAX;
    log.subscriptions = log.unsubscriptions = false;
  }
  log.subscriptions |= type == "subscribe" || type == "all";
  log.unsubscriptions |= type == "unsubscribe" || type == "all";
  const auto index = std::ranges::find(levels, type) - levels.begin();
  log.muted_levels &= static_cast<std::uint8_t>(type == "all" ? 0 : ~level_bit(static_cast<LogLevel>(index)));
}

void ConfReader::set_log_format(const Option& option) {
  constexpr std::uint32_t local0 = 16;
  if (option.name == "log_facility") {
    config_.log.syslog_facility = local0 + static_cast<std::uint32_t>(option.number(0, 7).value_or(0));
  } else if (is_first(&config_.log, option)) {
    config_.log.timestamp_format = option.value;
  }
}

void ConfReader::set_memory_limit(const Option& option) {
  apply_field(limits_section, config_.limits, option);
  if (std::uint64_t& budget = config_.limits.memory_bytes_max; budget != 0 && budget < Limits::memory_bytes_min) {
    budget = Limits::memory_bytes_min;
    option.warn(fmt::format("is raised to {}", budget), "write that, or 0 for three quarters of the RAM");
  }
}

void ConfReader::set_expiration(const Option& option) {
  config_.limits.session_expiry_max_s = option.period_s().value_or(UINT32_MAX);
}

void ConfReader::set_persistence(const Option& option) {
  if (option.name == "persistence_location" || option.name == "persistence_file") {
    if (is_first(this, option)) {
      (option.name == "persistence_file" ? persistence_file_ : persistence_location_) = option.value;
    }
  } else {
    persists_ = option.boolean().value_or(false);
  }
}

// What Mosquitto has stored is only imported. Our data directory is created next to it.
void ConfReader::finish_storage() {
  std::string location = files_.environment("MOSQUITTO_PERSISTENCE_LOCATION").value_or(persistence_location_);
  location += location.empty() || location.ends_with('/') ? "" : "/";
  std::string file = plugins_.database_file(location, report_);
  if (file.empty() && persists_) {
    file = location + persistence_file_;
  }
  config_.storage.import_file = file;
  config_.storage.directory = file.empty() ? "" : file + ".ternmq";
}

void ConfReader::include_directory(const Option& option) {
  // Mosquitto 2.0 silently ignores a nested one, with any security settings in it.
  if (option.value == included_directory_) {
    option.warn("is ignored in an included file", "remove it");
    return;
  }
  if (!included_directory_.empty()) {
    option.error("works only in the main file", "move it there");
    return;
  }
  MosquittoListener* const outer = current_;
  MosquittoBridge* const outer_bridge = current_bridge_;
  included_directory_ = option.value;
  for (const std::string& name : list_directory(files_, option)) {
    if (name.ends_with(".conf") && name != ".conf") {
      current_ = &default_;
      current_bridge_ = nullptr;
      read(load_file(files_, fmt::format("{}/{}", option.value, name), option.source, report_));
    }
  }
  included_directory_.clear();
  current_ = outer;
  current_bridge_ = outer_bridge;
}

void ConfReader::start_bridge(const Option& option) { current_bridge_ = &bridges_.emplace_back(files_, option); }

void ConfReader::apply_to_bridge(const Option& option) {
  if (current_bridge_ == nullptr) {
    option.error("belongs to no bridge", "move it below a connection line in the same file");
  } else {
    current_bridge_->apply(option);
  }
}

void ConfReader::add_default_listeners(const File& file, std::span<const std::uint16_t> ports) {
  const bool default_is_open = default_.listener.source.line != 0;
  if (default_is_open && !default_is_named_ && !listeners_.empty()) {
    report_.warn(
        default_.listener.source,
        "this line comes before any listener line, so it opens an extra listener on port 1883, on all addresses",
        "move it below the listener line that it is meant for");
  }
  if (default_is_open) {
    listeners_.push_back(default_);
  }
  if (listeners_.empty()) {
    MosquittoSecurity& security = per_listener_ ? default_.security : global_;
    security.allow_anonymous = security.allow_anonymous.value_or(true);
    constexpr std::array<std::uint16_t, 1> usual_port{1883};
    for (const std::uint16_t port : ports.empty() ? usual_port : ports) {
      Listener& local = listeners_.emplace_back(default_).listener;
      local.source = {file.given() ? file.path : "the command line"};
      local.port = port;
      local.bind = {std::string(loopback_host)};
    }
    return;
  }
  if (const MosquittoSecurity& unused = default_.security; !default_is_open && unused.first_set_at) {
    // Mosquitto ignores it, which is unsafe only if it was meant to keep someone out.
    const bool restricts = unused.acl_file.given() || unused.psk_file.given() || !unused.plugins.empty();
    (report_.*(restricts ? &Report::error : &Report::warn))(
        *unused.first_set_at, "under per_listener_settings, this setting belongs to no listener",
        "move it below the listener line that it is meant for");
  }
  if (!default_is_open && default_.names_tls_version) {
    report_.warn({file.path}, "a tls_version belongs to no listener, and has no effect",
                 "move it below the listener line that it is meant for");
  }
  if (!ports.empty()) {
    report_.warn({file.path}, "-p is ignored, since the file has listeners", "leave it out");
  }
}

Config ConfReader::finish(const File& file, std::span<const std::uint16_t> ports) {
  config_.limits.receive_max = config_.limits.in_flight_max;
  add_default_listeners(file, ports);
  plugins_.finish(config_, report_);
  finish_storage();
  ListenerCompleter completer(files_, global_, per_listener_, report_);
  for (const MosquittoListener& draft : listeners_) {
    Listener& listener = config_.listeners.emplace_back(completer.complete(draft));
    listener.client_id_prefix = listener.protocol == Protocol::http ? "" : client_id_prefix_;
  }
  if (std::ranges::none_of(config_.listeners, &Listener::dynamic_security)) {
    config_.access.dynamic_security_file = config_.access.dynamic_security_password_file = "";
  }
  for (MosquittoBridge& draft : bridges_) {
    config_.bridges.push_back(draft.finish(report_));
  }
  return std::move(config_);
}

}  // namespace

Config read_mosquitto_conf(FileSystem& files, const File& file, std::span<const std::uint16_t> ports, Report& report) {
  ConfReader reader(files, report);
  reader.read(file);
  return reader.finish(file, ports);
}

}  // namespace ternmq::config
