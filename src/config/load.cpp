#include "config/load.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/dynsec/security_file.hpp"
#include "config/mosquitto/mosquitto_reader.hpp"
#include "config/toml/toml_reader.hpp"
#include "config/validate/bridge_rules.hpp"

namespace ternmq::config {
namespace {

bool clash(const Listener& a, const Listener& b) {
  if (!a.path.empty()) {
    return a.path == b.path;
  }
  const bool differ_in_family = a.family != b.family && a.family != Family::both && b.family != Family::both;
  const bool differ_in_interface = a.interface != b.interface && !a.interface.empty() && !b.interface.empty();
  return a.port == b.port && a.port != 0 && !differ_in_family && !differ_in_interface &&
         (a.bind.empty() || b.bind.empty() || std::ranges::find_first_of(a.bind, b.bind) != a.bind.end());
}

void check_listeners(const std::vector<Listener>& listeners, Report& report) {
  if (listeners.size() > listeners_max) {
    report.error(listeners[listeners_max].source, fmt::format("there are more than {} listeners", listeners_max),
                 "use fewer: a listener without an address serves all of them");
    return;
  }
  for (auto listener = listeners.begin(); listener != listeners.end(); ++listener) {
    const auto earlier =
        std::find_if(listeners.begin(), listener, [&](const auto& it) { return clash(it, *listener); });
    if (earlier != listener) {
      report.error(
          listener->source,
          fmt::format("{} is already used by the listener at {}", place_of(*listener), to_string(earlier->source)),
          "give each listener its own port or address");
    }
    if (listener->path.size() > socket_path_bytes_max) {
      report.error(listener->source,
                   fmt::format("the path of {} has over {} bytes", place_of(*listener), socket_path_bytes_max),
                   "choose a shorter one, as in /run/ternmq/mqtt.sock");
    }
  }
}

bool has_toml_name(std::string_view path) { return path.ends_with(".toml") || path.ends_with(".TOML"); }

}  // namespace

Config load(FileSystem& files, const std::string& path, std::span<const std::uint16_t> ports, Report& report,
            const NetworkFlags& network_flags) {
  const File file = path.empty() ? File{} : load_file(files, path, {path}, report);
  if (!report.errors.empty()) {
    return {};
  }
  if (has_toml_name(path) && !ports.empty()) {
    report.error({path}, "-p cannot be used with a TOML file", "set the port in the file's [[listener]]");
  }
  Config config = has_toml_name(path) ? read_toml(files, file, report, network_flags)
                                      : read_mosquitto_conf(files, file, ports, report);
  if (!has_toml_name(path)) {
    complete_network(config.network, KeyLocations({path}), network_flags, report);
  }
  if (path.empty()) {  // With no file, nobody is migrating from Mosquitto, so our own defaults apply.
    config.limits = {};
    config.server.tcp_nodelay = true;
  }
  if (!config.access.dynamic_security_file.empty()) {
    dynsec::load(files, config.access, {path}, report);
  }
  check_listeners(config.listeners, report);
  check_bridges_together(config.bridges, report);
  return config;
}

}  // namespace ternmq::config
