#include "daemon/os/replace_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>

#include "base/text.hpp"
#include "daemon/os/descriptor.hpp"

namespace ternmq::host {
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

}  // namespace

std::expected<void, std::string> replace_file(const std::string& path, std::string_view content, mode_t mode,
                                              Inherits inherits) {
  const auto fail = [&](std::string_view cause) {
    return std::unexpected(fmt::format("cannot write {}: {}", quote(path), cause));
  };
  std::error_code error;
  const std::filesystem::path target = std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  if (error) {
    return fail(error.message());
  }
  struct stat old{};
  const bool exists = ::stat(target.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {  // A device would be replaced.
    return fail("it is not a regular file");
  }
  std::string draft = target.string() + ".XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  const bool is_saved =
      file && (!exists || inherits != Inherits::mode_and_owner || fchown(file.get(), old.st_uid, old.st_gid) == 0) &&
      fchmod(file.get(), exists && inherits != Inherits::nothing ? old.st_mode & 0777 : mode) == 0 &&
      write_all(file.get(), content) && fsync(file.get()) == 0 && ::rename(draft.c_str(), target.c_str()) == 0;
  if (!is_saved) {
    const std::string cause = error_text();
    if (file) {
      ::unlink(draft.c_str());
    }
    return fail(cause);
  }
  // This makes the new name durable. A directory that may be written but not read cannot be synced.
  const Descriptor directory(::open(target.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory && fsync(directory.get()) != 0 && errno != EINVAL) {
    return fail(error_text());
  }
  return {};
}

}  // namespace ternmq::host
