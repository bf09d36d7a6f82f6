#include "ctl/commands/import_command.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <stdexcept>

#include "base/text.hpp"
#include "config/load.hpp"
#include "config/mosquitto/mosquitto_catalogue.hpp"
#include "config/schema/schema.hpp"
#include "ctl/import/imported_config.hpp"
#include "ctl/support/print_report.hpp"
#include "ctl/support/save_file.hpp"
#include "daemon/os/host_files.hpp"
#include "tls/crypto/pem.hpp"

namespace ternmq::ctl {
namespace {

// The real file system, overlaid with the files that are about to be written.
class PlannedFiles final : public ImportEnvironment {
 public:
  explicit PlannedFiles(std::filesystem::path output) : output_(std::move(output)) {}

  std::map<std::string, std::string> planned;

  std::expected<std::string, std::string> read(const std::string& path) override {
    const auto is_it = [&](const auto& it) {
      return std::filesystem::path(it.first).lexically_normal() == std::filesystem::path(path).lexically_normal();
    };
    const auto found = std::ranges::find_if(planned, is_it);
    return found != planned.end() ? found->second : files_.read(path);
  }
  std::expected<std::vector<std::string>, std::string> list(const std::string& path) override {
    return files_.list(path);
  }
  std::optional<std::string> environment(const std::string& name) override { return files_.environment(name); }
  std::string host_name() override { return files_.host_name(); }

  std::string from_output(const std::string& relative_path) override {
    const std::filesystem::path whole = std::filesystem::absolute(relative_path);
    const std::filesystem::path start = weakly_canonical(absolute(output_).parent_path());
    return (weakly_canonical(whole.parent_path()) / whole.filename()).lexically_proximate(start);
  }
  std::string beside_output(std::string_view ending) override {
    return output_.parent_path() / fmt::format("{}-{}", output_.stem().string(), ending);
  }
  [[nodiscard]] bool is_for_daemon() const override { return true; }
  bool exists(const std::string& path) override {
    std::error_code ignored;
    return std::filesystem::exists(path, ignored);
  }
  bool has_intermediate(const config::File& authorities) override {
    const auto certificates = tls::read_certificates(authorities.content);
    return certificates && std::ranges::any_of(*certificates, [](const tls::Owned<X509>& it) {
             return X509_check_issued(it.get(), it.get()) != X509_V_OK;
           });
  }

 private:
  host::HostFiles files_;
  std::filesystem::path output_;
};

}  // namespace

void run(const ImportCommand& command) {
  if (!command.output.ends_with(".toml")) {
    throw std::runtime_error("the output's name must end in .toml, or ternmq would read it as a mosquitto.conf");
  }
  PlannedFiles files(command.output);
  config::Report report;
  config::Config config = config::load(files, command.file, {}, report);
  print_and_stop_at_errors(report, "nothing was written");
  if (command.file.empty() || config.dialect != config::Dialect::mosquitto) {
    throw std::runtime_error(quote(command.file) + " is not a mosquitto.conf");
  }

  const ImportedConfig imported = import_config(files, std::move(config), {command.file});
  fmt::print(stderr, "{}", to_string(config::Report{.warnings = imported.warnings}));
  if (imported.toml.empty()) {
    throw std::runtime_error(
        "TOML can express none of the listeners, so nothing was written; ternmq -c runs the file as it is");
  }
  files.planned = imported.side_files;
  files.planned[command.output] = imported.toml;
  config::Report trial;
  config::load(files, command.output, {}, trial);
  print_and_stop_at_errors(trial, "the TOML file would not load, so nothing was written");

  for (const auto& [path, content] : files.planned) {
    if (!command.replaces && std::filesystem::exists(std::filesystem::symlink_status(path))) {
      throw std::runtime_error(quote(path) + " exists, so nothing was written; --force replaces it");
    }
  }
  for (const auto& [path, content] : imported.side_files) {
    save_secret(path, content);
    fmt::print("wrote {}\n", path);
  }
  save_file(command.output, imported.toml, 0644);
  fmt::print("wrote {}\n", command.output);
}

void run(const ReferenceCommand& command) {
  fmt::print("{}", command.is_for_mosquitto ? config::mosquitto_reference() : config::markdown_reference());
}

}  // namespace ternmq::ctl
