#include "daemon/os/host_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "daemon/os/descriptor.hpp"

namespace ternmq::host {
namespace {
constexpr std::size_t file_bytes_max = 256 * mib;  // A million accounts take about half of it.
}

std::expected<std::string, std::string> HostFiles::read(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) {
    return std::unexpected(error_text());
  }
  std::string content;
  std::array<char, 16 * kib> piece{};
  while (content.size() <= file_bytes_max) {
    const ssize_t size = ::read(file.get(), piece.data(), piece.size());
    if (size == 0) {
      return content;
    }
    if (size < 0) {
      return std::unexpected(error_text());
    }
    content.append(piece.data(), static_cast<std::size_t>(size));
  }
  return std::unexpected("it is larger than 256 MiB");
}

bool HostFiles::exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0 || errno != ENOENT; }

std::expected<std::vector<std::string>, std::string> HostFiles::list(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator at(path, error), end; !error && at != end; at.increment(error)) {
    if (std::error_code unknown; !at->is_directory(unknown)) {
      names.push_back(at->path().filename());
    }
  }
  if (error) {
    return std::unexpected(error.message());
  }
  return names;
}

std::optional<std::string> HostFiles::environment(const std::string& name) {
  const char* const value = secure_getenv(name.c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::string HostFiles::host_name() {
  std::array<char, 256> name{};
  return ::gethostname(name.data(), name.size() - 1) == 0 ? name.data() : FileSystem::host_name();
}

}  // namespace ternmq::host
