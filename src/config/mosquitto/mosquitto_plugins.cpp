#include "config/mosquitto/mosquitto_plugins.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace ternmq::config {
namespace {

using PluginKind = MosquittoPlugin::Kind;

struct BuiltIn {
  std::string_view file_name;
  std::string_view main_option;
  std::string_view other_options;  // Separated by spaces.
};

// In the order of the kinds. The SQLite plugin's other options tune a database that is only imported.
constexpr auto built_in = std::to_array<BuiltIn>({
    {"mosquitto_password_file", "password_file", ""},
    {"mosquitto_acl_file", "acl_file", ""},
    {"mosquitto_dynamic_security", "config_file", "password_init_file"},
    {"mosquitto_persist_sqlite", "db_file", "sync flush_period page_size"},
    {"mosquitto_sparkplug_aware", "", ""},
});

}  // namespace

File MosquittoPlugin::file() const {
  const auto found =
      kind != Kind::foreign ? options.find(built_in[std::to_underlying(kind)].main_option) : options.end();
  return found != options.end() ? found->second : File{};
}

const MosquittoPlugin* MosquittoPlugins::apply(const MosquittoOption& option) {
  if (option.name.contains("_opt_")) {
    add_option(option);
    return nullptr;
  }
  if (option.name == "plugin_load") {
    std::string_view path = option.value;
    const std::string_view name = take_word(path);
    load(option, name, path);
    return nullptr;
  }
  if (option.name != "plugin_use") {
    load(option, "", option.value);
    return current_;
  }
  const auto named = std::ranges::find(plugins_, option.value, &MosquittoPlugin::name);
  if (named == plugins_.end()) {
    option.error(fmt::format("names {}, which is not loaded", quote(option.value)), "put its plugin_load line above");
    return nullptr;
  }
  return current_ = &*named;
}

void MosquittoPlugins::load(const MosquittoOption& option, std::string_view name, std::string_view path) {
  if (!name.empty() && std::ranges::count(plugins_, name, &MosquittoPlugin::name) != 0) {
    option.error(fmt::format("uses the name {} twice", quote(name)), "give each plugin its own name");
  }
  const std::string_view file_name = path.substr(path.find_last_of("/\\") + 1);
  const std::string_view stem = file_name.substr(0, file_name.find('.')).substr(file_name.starts_with("lib") ? 3 : 0);
  const auto known = std::ranges::find(built_in, stem, &BuiltIn::file_name);
  current_ = &plugins_.emplace_back(MosquittoPlugin{static_cast<PluginKind>(known - built_in.begin()), plugins_.size(),
                                                    std::string(name), option.source});
  if (path.empty()) {
    option.error("has no path", "write plugin_load NAME PATH");
  } else if (known == built_in.end()) {
    option.error(
        fmt::format("{} cannot be loaded: only the plugins that come with Mosquitto are built in", quote(file_name)),
        "remove it and its options. For logins and rights, set the passwords again in a password_file, with an "
        "acl_file, or use dynamic security; a TOML file also takes tokens (JWT)");
  }
}

void MosquittoPlugins::add_option(const MosquittoOption& option) {
  if (current_ == nullptr) {
    option.error("belongs to no plugin", "move it below a plugin line in the same file");
    return;
  }
  if (current_->kind == PluginKind::foreign) {
    return;
  }
  const BuiltIn& plugin = built_in[std::to_underlying(current_->kind)];
  const std::string key = to_lower(option.name.substr(option.name.find("_opt_") + 5));
  if (key != plugin.main_option && !is_among(key, plugin.other_options)) {
    option.warn(fmt::format("is not an option of {}", plugin.file_name), "remove it");
  }
  current_->options.insert_or_assign(key, option.file());
}

void MosquittoPlugins::finish(Config& config, Report& report) const {
  for (const MosquittoPlugin& plugin : plugins_) {
    config.server.sparkplug_aware |= plugin.kind == PluginKind::sparkplug_aware;
    if (plugin.kind > PluginKind::dynamic_security) {
      continue;
    }
    const File file = plugin.file();
    Access& access = config.access;
    if (!file.given()) {  // Mosquitto would start, perhaps with every client let in.
      report.error(plugin.source, "this plugin has no file",
                   fmt::format("add plugin_opt_{} below it", built_in[std::to_underlying(plugin.kind)].main_option));
    } else if (plugin.kind != PluginKind::dynamic_security) {
      continue;
    } else if (!access.dynamic_security_file.empty() && access.dynamic_security_file != file.path) {
      report.error(plugin.source, "dynamic security is loaded twice, with different files", "use one file");
    } else {
      access.dynamic_security_file = file.path;
      if (const auto password = plugin.options.find("password_init_file"); password != plugin.options.end()) {
        access.dynamic_security_password_file = password->second.path;
      }
    }
  }
}

std::string MosquittoPlugins::database_file(const std::string& location, Report& report) const {
  const auto plugin = std::ranges::find(plugins_, PluginKind::persist_sqlite, &MosquittoPlugin::kind);
  if (plugin == plugins_.end()) {
    return "";
  }
  if (location.empty() && !plugin->file().given()) {
    report.warn(plugin->source, "this plugin has no database, so it keeps nothing", "add persistence_location");
  }
  return location.empty() ? plugin->file().path : location + "mosquitto.sqlite3";
}

}  // namespace ternmq::config
