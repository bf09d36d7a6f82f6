// Turns what a mosquitto.conf means into a TOML file. Where TOML cannot say the same, it says something more closed.
#pragma once
#include <map>

#include "config/model/files.hpp"

namespace ternmq::ctl {

struct ImportedConfig {
  std::string toml;  // Empty if no listener is left.
  // By path: what TOML needs in a file of its own, such as a bridge's password.
  std::map<std::string, std::string> side_files;
  std::vector<config::Diagnostic> warnings;
};

// The place that the TOML file is meant for, and what only a library can say.
class ImportSite : public config::FileSystem {
 public:
  // Mosquitto's relative paths start at the working directory, and TOML's at its file.
  [[nodiscard]] virtual std::string from_output(const std::string& relative_path) = 0;
  // The path of a new file beside it, whose name has this ending.
  [[nodiscard]] virtual std::string beside_output(std::string_view ending) = 0;
  // If not, it is for a unikernel, which uses its disk whatever a mosquitto.conf says of persistence.
  [[nodiscard]] virtual bool is_for_daemon() const { return false; }
  [[nodiscard]] virtual bool exists(const std::string& path) = 0;
  [[nodiscard]] virtual bool has_intermediate(const config::File& authorities) = 0;
};

// `whole` is the mosquitto.conf.
ImportedConfig import_config(ImportSite& site, config::Config config, const config::Source& whole);

}  // namespace ternmq::ctl
