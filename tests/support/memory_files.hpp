// A file system in a map, and configurations read from it.
#pragma once
#include <map>
#include <string>

#include "config/load.hpp"

namespace ternmq::test {

using Files = std::map<std::string, std::string>;

// An entry named "$NAME" is an environment variable.
class MemoryFiles final : public config::FileSystem {
 public:
  explicit MemoryFiles(Files files) : files_(std::move(files)) {}

  std::expected<std::string, std::string> read(const std::string& path) override {
    if (!files_.contains(path)) {
      return std::unexpected("No such file or directory");
    }
    return files_[path];
  }

  std::expected<std::vector<std::string>, std::string> list(const std::string& path) override {
    std::vector<std::string> names;
    for (const auto& [name, content] : files_) {
      if (name.starts_with(path + "/")) {
        names.push_back(name.substr(path.size() + 1));
      }
    }
    if (names.empty()) {
      return std::unexpected("No such file or directory");
    }
    return names;
  }

  std::optional<std::string> environment(const std::string& name) override {
    return files_.contains("$" + name) ? std::optional{files_["$" + name]} : std::nullopt;
  }

 private:
  Files files_;
};

inline std::string joined(const std::vector<config::Diagnostic>& diagnostics) {
  std::string all;
  for (const config::Diagnostic& diagnostic : diagnostics) {
    all += to_string(diagnostic) + "\n";
  }
  return all;
}

struct Loaded {
  config::Config config;
  std::string errors;
  std::string warnings;
};

// Reads "ternmq.toml" if it is there, and else "mosquitto.conf".
inline Loaded load(const Files& files, const std::vector<std::uint16_t>& ports = {}) {
  MemoryFiles memory(files);
  config::Report report;
  auto config = config::load(memory, files.contains("ternmq.toml") ? "ternmq.toml" : "mosquitto.conf", ports, report);
  return {std::move(config), joined(report.errors), joined(report.warnings)};
}

}  // namespace ternmq::test
