// The files that the user gave the page, as the configuration's readers see them.
#pragma once
#include <map>
#include <span>

#include "config/blob/packing.hpp"
#include "ctl/import/imported_config.hpp"

namespace ternmq::web {

// A browser knows no folders, so a path means the file of that name.
class DroppedFiles final : public ctl::ImportEnvironment, public config::PemWriter {
 public:
  // Each file is four strings: its name, its content, its PEM as the page re-encoded it, and "intermediate" or nothing.
  explicit DroppedFiles(std::span<const std::string> words);

  std::expected<std::string, std::string> read(const std::string& path) override;
  std::expected<std::vector<std::string>, std::string> list(const std::string& path) override;
  std::optional<std::string> environment(const std::string& /*name*/) override { return std::nullopt; }

  std::string from_output(const std::string& relative_path) override { return relative_path; }
  std::string beside_output(std::string_view ending) override { return "imported-" + std::string(ending); }
  bool has_intermediate(const config::File& authorities) override;

  std::vector<std::string> certificates_in(const config::File& file) override { return blocks_in(file, "CERTIFICATE"); }
  std::string key_in(const config::File& file) override;

 private:
  struct Dropped {
    std::string content;
    std::string pem;
    bool has_intermediate;
    std::string read_as;
  };

  std::vector<std::string> blocks_in(const config::File& file, std::string_view label);

  std::map<std::string, Dropped> by_name_;
};

}  // namespace ternmq::web
