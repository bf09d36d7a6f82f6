#include "config/toml/toml_reader.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/schema/schema.hpp"
#include "config/toml/toml_library.hpp"
#include "config/validate/bridge_rules.hpp"
#include "config/validate/strict_rules.hpp"

namespace ternmq::config {
namespace {

constexpr std::size_t key_parts_max = 16;
constexpr auto section_names = std::to_array<std::string_view>(
    {"server", "log", "limits", "access", "network", "time", "storage", "telemetry", "listener", "rule", "bridge"});
constexpr std::string_view from_environment = "env:";

struct Document {
  FileSystem& files;
  const File& file;
  const NetworkFlags& network_flags;
  Report& report;

  [[nodiscard]] Source at(const toml::source_region& region) const { return {file.path, region.begin.line}; }

  // Relative paths start at the TOML file, so that a folder of configuration can move as a whole.
  [[nodiscard]] std::string resolve(const std::string& path) const {
    return path.empty() || path.starts_with('/') ? path : file.path.substr(0, file.path.rfind('/') + 1) + path;
  }
};

// Stores one value in its slot, or says why it cannot.
struct Assignment {
  const Document& document;
  const FieldSpec& spec;
  const toml::node& node;

  void fail(std::string_view what, std::string fix) const {
    document.report.error(document.at(node.source()), fmt::format("{} {}", spec.name, what), std::move(fix));
  }

  [[nodiscard]] const std::string* text_of(const toml::node& value) const {
    const auto* const text = value.as_string();
    if (text == nullptr) {
      fail("must be a string", "put the value in double quotes");
      return nullptr;
    }
    if (!is_clean_utf8(text->get())) {
      fail("has a control character", "remove it; put a string that contains a backslash in single quotes");
      return nullptr;
    }
    return &text->get();
  }

  void operator()(bool* slot) const {
    if (const auto* const value = node.as_boolean()) {
      *slot = value->get();
    } else {
      fail("must be true or false", "write it without quotes");
    }
  }

  template <std::unsigned_integral Number>
  void operator()(Number* slot) const {
    const auto* const value = node.as_integer();
    if (value == nullptr) {
      fail("must be a whole number", "write it without quotes or a unit");
    } else if (std::cmp_less(value->get(), spec.min) || std::cmp_greater(value->get(), spec.max)) {
      fail(fmt::format("cannot be {}", value->get()), fmt::format("choose from {} to {}", spec.min, spec.max));
    } else {
      *slot = static_cast<Number>(value->get());
    }
  }

  void operator()(std::string* slot) const {
    if (const std::string* const text = text_of(node)) {
      *slot = *text;
    }
  }

  // A single string is read as a list of one.
  void operator()(std::vector<std::string>* slot) const {
    slot->clear();
    if (const toml::array* const list = node.as_array()) {
      for (const toml::node& item : *list) {
        if (const std::string* const text = text_of(item)) {
          slot->push_back(*text);
        }
      }
    } else if (const std::string* const text = text_of(node)) {
      slot->push_back(*text);
    }
  }

  void operator()(std::vector<Network>* slot) const {
    std::vector<std::string> written;
    (*this)(&written);
    for (const std::string& text : written) {
      if (const auto network = parse_network(text)) {
        slot->push_back(*network);
      } else {
        fail(fmt::format("has {}, which is not a network", quote(text)),
             R"(write an address, or a network's first address and its prefix, as in "10.0.0.0/24")");
      }
    }
  }

  void operator()(std::map<std::string, std::string>* slot) const {
    const bool by_address = spec.name == "address_identities";
    const toml::table* const table = node.as_table();
    if (table == nullptr) {
      fail("must be a table",
           by_address ? R"(write it as in { "10.0.0.7" = "boiler" })" : R"(write it as in { "NAME" = "VALUE" })");
      return;
    }
    for (const auto& [key, value] : *table) {
      if (value.is_table()) {
        fail("has a key with unquoted dots", by_address ? "put each address in quotes" : "put each name in quotes");
      } else if (const std::string* const text = text_of(value)) {
        slot->emplace(key.str(), *text);
      }
    }
  }

  void operator()(File* slot) const {
    const std::string* const path = text_of(node);
    if (path == nullptr) {
      return;
    }
    const Source where = document.at(node.source());
    if (!path->starts_with(from_environment)) {
      *slot = load_file(document.files, document.resolve(*path), where, document.report, spec.may_be_binary);
    } else if (auto content = document.files.environment(path->substr(from_environment.size()))) {
      *slot = {*path, std::move(*content), where};
    } else {
      fail(fmt::format("names {}, but that variable is not set", quote(*path)), "set it to the file's content");
    }
  }

  void operator()(Choice slot) const {
    if (node.is_boolean() && !spec.false_and_true.empty()) {
      choose(slot, spec.choice_for(node.as_boolean()->get()));
    } else if (const std::string* const text = text_of(node)) {
      choose(slot, *text);
    }
  }

  void choose(Choice slot, std::string_view name) const {
    const auto names = split(spec.choices, '|');
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      fail(fmt::format("cannot be {}", quote(name)), suggest(name, names, fmt::format("choose {}", spec.choices)));
    } else {
      *slot.index = static_cast<std::uint8_t>(found - names.begin());
    }
  }
};

// Advice for an unknown key that belongs in another section, or is a Mosquitto option.
std::string advice_for_misplaced_key(std::string_view key, std::string otherwise) {
  constexpr auto equivalents = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"cafile", "client_ca"},
      {"certfile", "certificate"},
      {"keyfile", "key"},
      {"max_connections", "connections_max"},
      {"require_certificate", "login"},
      {"allow_anonymous", "login"},
      {"bind_address", "bind"},
      {"tls_version", "allow_tls12"},
      {"persistence", "enabled"},
      {"persistence_location", "directory"},
  });
  for (const auto& [mosquittos, ours] : equivalents) {
    key = key == mosquittos ? ours : key;
  }
  const auto look_in = [&](const auto& section, std::string_view brackets) {
    const auto* field = section.find(&FieldSpec::name, key);
    field = field != nullptr || key.empty() ? field : section.find(&FieldSpec::mosquitto, key);
    if (field != nullptr) {
      otherwise = fmt::format("write {} under {}{}{}", field->spec.name, brackets.substr(0, brackets.size() / 2),
                              section.name, brackets.substr(brackets.size() / 2));
    }
  };
  Config unused;
  look_in(bridge_section, "[[]]");
  for_each_single_section(unused, [&](const auto& section, const auto& /*owner*/) { look_in(section, "[]"); });
  look_in(listener_section, "[[]]");
  look_in(rule_section, "[[]]");
  return otherwise;
}

template <typename Owner>
KeyLocations read_table(const Document& document, const Section<Owner>& section, const toml::table& table,
                        Owner& owner) {
  KeyLocations keys(document.at(table.source()));
  for (const auto& [key, value] : table) {
    if (const Field<Owner>* const field = section.find(&FieldSpec::name, key.str())) {
      keys.add(key.str(), document.at(key.source()));
      std::visit(Assignment{document, field->spec, value}, field->slot(owner));
    } else if (!std::is_same_v<Owner, Bridge> || key.str() != bridge_topic_section.name) {
      const auto names = section.names(&FieldSpec::name);
      std::string fix = suggest(key.str(), names, "ternmq-ctl config reference lists the keys");
      // A bridge's keys resemble a listener's, so pointing to [[listener]] would mislead.
      if constexpr (!std::is_same_v<Owner, Bridge> && !std::is_same_v<Owner, BridgeTopic>) {
        fix = advice_for_misplaced_key(key.str(), fix);
      }
      document.report.error(document.at(key.source()), fmt::format("{} has no key {}", section.name, quote(key.str())),
                            fix);
    }
  }
  return keys;
}

// `complete` is called only for tables without errors, so that one mistake gives one error.
template <typename Owner, typename Complete>
void read_each(const Document& document, const Section<Owner>& section, const toml::table& root, Complete complete) {
  const toml::node* const node = root.get(section.name);
  if (node == nullptr) {
    return;
  }
  if (!node->is_array_of_tables()) {
    document.report.error(
        document.at(node->source()), fmt::format("{} must be a list of tables", section.name),
        fmt::format("start each with [[{}{}]]", std::is_same_v<Owner, BridgeTopic> ? "bridge." : "", section.name));
    return;
  }
  for (const toml::node& item : *node->as_array()) {
    Owner owner;
    const std::size_t errors_before = document.report.errors.size();
    const KeyLocations keys = read_table(document, section, *item.as_table(), owner);
    if constexpr (std::is_same_v<Owner, Bridge>) {
      read_each(document, bridge_topic_section, *item.as_table(), [&](BridgeTopic topic, const KeyLocations& its_keys) {
        check_bridge_topic(topic, its_keys.where(), document.report);
        owner.topics.push_back(std::move(topic));
      });
    }
    if (document.report.errors.size() == errors_before) {
      complete(std::move(owner), keys);
    }
  }
}

// systemd sets the variable, and separates several directories with colons.
std::string default_data_directory(const Document& document) {
  const std::string named = document.files.environment("STATE_DIRECTORY").value_or("");
  const std::string first = named.substr(0, named.find(':'));
  return first.empty() ? document.resolve("data") : first;
}

void read_single_sections(const Document& document, const toml::table& root, Config& config) {
  KeyLocations network_keys({document.file.path});
  for_each_single_section(config, [&]<typename Owner>(const Section<Owner>& section, Owner& owner) {
    const toml::node* const node = root.get(section.name);
    if (node != nullptr && !node->is_table()) {
      document.report.error(document.at(node->source()), fmt::format("{} must be one table", section.name),
                            fmt::format("start it with [{}]", section.name));
    } else if (node != nullptr) {
      [[maybe_unused]] const KeyLocations keys = read_table(document, section, *node->as_table(), owner);
      if constexpr (std::is_same_v<Owner, Access>) {
        check_roles(owner, keys, document.report);
        complete_management_keys(owner, keys, document.report);
      } else if constexpr (std::is_same_v<Owner, Networking>) {
        network_keys = keys;
      } else if constexpr (std::is_same_v<Owner, Limits>) {
        check_limits(owner, keys, document.report);
      } else if constexpr (std::is_same_v<Owner, Timekeeping>) {
        complete_time(owner, keys, document.report);
      } else if constexpr (std::is_same_v<Owner, Storage>) {
        complete_storage(owner, keys, document.report);
      } else if constexpr (std::is_same_v<Owner, Telemetry>) {
        check_telemetry(owner, keys, document.report);
      }
    }
  });
  if (document.report.errors.empty()) {
    complete_network(config.network, network_keys, document.network_flags, document.report);
  }
  for (std::string* const path :
       {&config.log.file, &config.server.pid_file, &config.server.control_socket, &config.storage.directory,
        &config.storage.key_file, &config.storage.import_file, &config.access.dynamic_security_file,
        &config.access.dynamic_security_password_file}) {
    *path = document.resolve(*path);
  }
  if (config.storage.enabled && config.storage.directory.empty()) {
    config.storage.directory = default_data_directory(document);
  }
}

// The text starts with a quote.
std::size_t size_of_string(std::string_view text) {
  const std::string_view quotes = text.substr(0, text.starts_with(std::string(3, text.front())) ? 3 : 1);
  std::size_t at = quotes.size();
  while (at < text.size() && !text.substr(at).starts_with(quotes)) {
    at += text[at] == '\\' && text.front() == '"' ? 2 : 1;
  }
  return std::min(text.find_first_not_of(text.front(), at), text.size());
}

// toml++ recurses once for each part of a dotted key, with no limit. Returns the text before a key that has too many.
std::optional<std::string_view> before_deep_key(std::string_view text) {
  std::size_t dots = 0;
  for (std::size_t at = 0; at < text.size();) {
    const char letter = text[at];
    dots = letter == '\n' || letter == ',' ? 0 : dots + (letter == '.' ? 1 : 0);
    if (dots == key_parts_max) {
      return text.substr(0, at);
    }
    if (letter == '#') {
      at = text.find('\n', at);
    } else {
      at += letter == '"' || letter == '\'' ? size_of_string(text.substr(at)) : 1;
    }
  }
  return std::nullopt;
}

}  // namespace

Config read_toml(FileSystem& files, const File& file, Report& report, const NetworkFlags& network_flags) {
  const Document document{files, file, network_flags, report};
  Config config;
  if (const auto before = before_deep_key(file.content)) {
    const auto line = static_cast<toml::source_index>(std::ranges::count(*before, '\n') + 1);
    report.error(document.at({.begin = {line, 1}}), fmt::format("a key has more than {} parts", key_parts_max),
                 "if this is a value, put it in quotes");
    return config;
  }
  const toml::parse_result parsed = toml::parse(file.content);
  if (!parsed) {
    report.error(document.at(parsed.error().source()),
                 fmt::format("this is not TOML: {}", parsed.error().description()),
                 R"(write key = value, with strings in straight quotes; a mosquitto.conf must not be named *.toml)");
    return config;
  }
  const toml::table& root = parsed.table();
  for (const auto& [key, value] : root) {
    if (std::ranges::find(section_names, key.str()) == section_names.end()) {
      const std::string fix = suggest(key.str(), section_names, "ternmq-ctl config reference lists the sections");
      report.error(document.at(key.source()), fmt::format("there is no section {}", quote(key.str())),
                   advice_for_misplaced_key(key.str(), fix));
    }
  }
  read_single_sections(document, root, config);

  const auto policy = std::make_shared<Policy>();
  if (config.access.default_rights) {
    add_default_rights(*policy);
  }
  read_each(document, rule_section, root,
            [&](const RuleEntry& entry, const KeyLocations& keys) { add_rule(*policy, entry, keys, report); });
  read_each(document, listener_section, root, [&](Listener listener, const KeyLocations& keys) {
    listener.path = document.resolve(listener.path);
    complete_listener(listener, keys, report);
    listener.policy = listener.dynamic_security ? nullptr : policy;
    config.listeners.push_back(std::move(listener));
  });
  read_each(document, bridge_section, root, [&](Bridge bridge, const KeyLocations& keys) {
    trim_secret(bridge.password);
    trim_secret(bridge.psk);
    complete_bridge(bridge, keys, report);
    config.bridges.push_back(std::move(bridge));
  });
  if (report.errors.empty()) {
    check_dynamic_security(config, {file.path}, report);
  }
  if (config.listeners.empty() && report.errors.empty()) {
    report.error({file.path}, "there is no listener", "add a [[listener]] with port, certificate, key and client_ca");
  }
  return config;
}

}  // namespace ternmq::config
