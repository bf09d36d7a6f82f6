#include "ctl/support/save_file.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "daemon/os/host_files.hpp"
#include "daemon/os/replace_file.hpp"

namespace ternmq::ctl {
namespace {

void save(const std::filesystem::path& path, std::string_view content, mode_t mode, host::Inherits inherits) {
  if (const auto saved = host::replace_file(path, content, mode, inherits); !saved) {
    throw std::runtime_error(saved.error());
  }
}

}  // namespace

std::string read_file(const std::filesystem::path& path) {
  auto content = host::HostFiles().read(path);
  if (!content) {
    throw std::runtime_error(fmt::format("cannot read {}: {}", quote(path.string()), content.error()));
  }
  return std::move(*content);
}

void save_file(const std::filesystem::path& path, std::string_view content, mode_t mode_if_new) {
  save(path, content, mode_if_new, host::Inherits::mode_and_owner);
}

void save_secret(const std::filesystem::path& path, std::string_view content) {
  save(path, content, 0600, host::Inherits::nothing);
}

}  // namespace ternmq::ctl
