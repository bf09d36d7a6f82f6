// Turns what a mosquitto.conf means into a TOML file. Where TOML cannot say the same, it says something more closed.
#pragma once
#include <filesystem>
#include <map>

#include "config/files.hpp"

namespace ternmq::ctl {

struct ImportedConfig {
  std::string toml;  // Empty if no listener is left.
  // By path: what TOML needs in a file of its own, such as a bridge's password.
  std::map<std::string, std::string> side_files;
  std::vector<config::Diagnostic> warnings;
};

// `whole` is the mosquitto.conf, and `output` the place that the TOML file is meant for.
ImportedConfig import_config(config::FileSystem& files, config::Config config, const config::Source& whole,
                             const std::filesystem::path& output);

}  // namespace ternmq::ctl
