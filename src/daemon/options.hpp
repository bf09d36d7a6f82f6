// The command-line options, and loading the configuration with them applied.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "config/model/config.hpp"

namespace ternmq::host {

struct Options {
  char** arguments = nullptr;  // As they were given, for a restart.
  std::string config_file;
  std::vector<std::uint16_t> ports;
  bool verbose = false;
  bool quiet = false;
  std::optional<std::uint32_t> address_connections_max;
  std::optional<std::uint32_t> shards;
  std::string event_loop;
  std::string control_socket;
  std::string metrics;

  [[nodiscard]] config::Source source() const { return {config_file.empty() ? "the command line" : config_file}; }
  // Reads the files as they are now.
  [[nodiscard]] config::Config load(config::Report& report) const;
  void apply_to(config::Config& config, config::Report& report) const;
};

}  // namespace ternmq::host
