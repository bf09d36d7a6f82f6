// Reads files, and writes them so that a crash leaves the old content or the new, never a part.
#pragma once
#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace ternmq::ctl {

// Up to 256 MiB.
std::string read_file(const std::filesystem::path& path);

// A file that exists keeps its owner and permissions, and a symlink keeps pointing at it.
void save_file(const std::filesystem::path& path, std::string_view content, mode_t mode_if_new);

// Only the caller can read the file afterwards, whatever it replaces.
void save_secret(const std::filesystem::path& path, std::string_view content);

}  // namespace ternmq::ctl
