#include "ctl/support/save_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cstdlib>

#include "base/text.hpp"
#include "daemon/os/descriptor.hpp"
#include "daemon/os/host_files.hpp"

namespace ternmq::ctl {
namespace {

bool write_all(int file, std::string_view content) {
  while (!content.empty()) {
    const ssize_t written = ::write(file, content.data(), content.size());
    if (written < 0) {
      return false;
    }
    content.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

void save(const std::filesystem::path& path, std::string_view content, mode_t mode, bool keeps_access) {
  if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path)) {  // A device would be replaced.
    throw std::runtime_error(fmt::format("cannot write {}: it is not a regular file", quote(path.string())));
  }
  const std::filesystem::path target = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  std::string draft = target.string() + ".XXXXXX";
  const host::Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  struct stat old{};
  const bool inherits = keeps_access && file && ::stat(target.c_str(), &old) == 0;
  const bool is_saved = file && (!inherits || fchown(file.get(), old.st_uid, old.st_gid) == 0) &&
                        fchmod(file.get(), inherits ? old.st_mode & 0777 : mode) == 0 &&
                        write_all(file.get(), content) && fsync(file.get()) == 0 &&
                        ::rename(draft.c_str(), target.c_str()) == 0;
  if (!is_saved) {
    const std::string cause = host::error_text();
    if (file) {
      ::unlink(draft.c_str());
    }
    throw std::runtime_error(fmt::format("cannot write {}: {}", quote(path.string()), cause));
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
  save(path, content, mode_if_new, true);
}

void save_secret(const std::filesystem::path& path, std::string_view content) { save(path, content, 0600, false); }

}  // namespace ternmq::ctl
