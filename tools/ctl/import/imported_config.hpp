// Converts a mosquitto.conf to TOML. Where TOML has no equivalent, the result is more restrictive.
#pragma once
#include <map>

#include "config/model/files.hpp"

namespace ternmq::ctl {

struct ImportedConfig {
  std::string toml;  // Empty if no listener is left.
  // Extra files that the TOML refers to, such as a bridge's password: contents by path.
  std::map<std::string, std::string> side_files;
  std::vector<config::Diagnostic> warnings;
};

// Where the TOML file will be used, and the checks that need a TLS library.
class ImportEnvironment : public config::FileSystem {
 public:
  // Mosquitto's relative paths start at the working directory, and TOML's at its file.
  [[nodiscard]] virtual std::string from_output(const std::string& relative_path) = 0;
  // The path for a new file next to the TOML file, with this suffix.
  [[nodiscard]] virtual std::string beside_output(std::string_view ending) = 0;
  // If not, it is for a unikernel, which uses its disk whatever a mosquitto.conf says of persistence.
  [[nodiscard]] virtual bool is_for_daemon() const { return false; }
  [[nodiscard]] virtual bool has_intermediate(const config::File& authorities) = 0;
};

// `whole` names the mosquitto.conf, for warnings that belong to no single line.
ImportedConfig import_config(ImportEnvironment& site, config::Config config, const config::Source& whole);

}  // namespace ternmq::ctl
