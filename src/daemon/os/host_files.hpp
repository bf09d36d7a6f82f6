// The real file system, for the configuration readers.
#pragma once
#include "config/model/files.hpp"

namespace ternmq::host {

class HostFiles final : public config::FileSystem {
 public:
  std::expected<std::string, std::string> read(const std::string& path) override;
  bool exists(const std::string& path) override;
  std::expected<std::vector<std::string>, std::string> list(const std::string& path) override;
  std::optional<std::string> environment(const std::string& name) override;
  std::string host_name() override;
};

}  // namespace ternmq::host
