#include "daemon/options.hpp"

#include "base/text.hpp"
#include "config/load.hpp"
#include "daemon/os/host_files.hpp"

namespace ternmq::host {
namespace {

// Without a host, it listens on loopback.
std::optional<config::Listener> metrics_listener(std::string_view written) {
  const std::size_t colon = written.rfind(':');
  std::string_view host = colon == std::string_view::npos ? config::loopback_host : written.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  }
  const auto port = parse_number<std::uint16_t>(written.substr(colon + 1));
  if (!port || host.empty()) {
    return std::nullopt;
  }
  return config::Listener{.source = {"--metrics"},
                          .port = *port,
                          .bind = {std::string(host)},
                          .transport = config::Transport::plain,
                          .protocol = config::Protocol::http,
                          .login = config::Login::anonymous};
}

config::Listener control_listener(const std::string& path) {
  return {.source = {"the control socket"},
          .path = path,
          .transport = config::Transport::plain,
          .login = config::Login::anonymous,
          .identity = "local",
          .persistent_sessions = false,
          .is_control = true};
}

}  // namespace

config::Config Options::load(config::Report& report) const {
  HostFiles files;
  config::Config config = config::load(files, config_file, ports, report);
  apply_to(config, report);
  return config;
}

void Options::apply_to(config::Config& config, config::Report& report) const {
  config.server.shards = shards.value_or(config.server.shards);
  if (!event_loop.empty()) {
    using enum config::EventLoop;
    const config::EventLoop named = event_loop == "asio" ? asio : io_uring;
    config.server.event_loop = event_loop == "auto" ? automatic : named;
  }
  if (verbose) {
    config.log.level = LogLevel::debug;
    config.log.muted_levels = 0;
  }
  if (quiet) {
    config.log.muted_levels = UINT8_MAX;
    config.log.subscriptions = config.log.unsubscriptions = false;
  }
  config.limits.address_connections_max = address_connections_max.value_or(config.limits.address_connections_max);
  if (const auto listener = metrics_listener(metrics)) {
    config.listeners.push_back(*listener);
  } else if (!metrics.empty()) {
    report.error({"--metrics"}, quote(metrics) + " is not a port", "write PORT or HOST:PORT, as in 0.0.0.0:9883");
  }
  if (!control_socket.empty()) {
    config.server.control_socket = control_socket;
  }
  if (!config.server.control_socket.empty()) {
    config.listeners.push_back(control_listener(config.server.control_socket));
  }
}

}  // namespace ternmq::host
