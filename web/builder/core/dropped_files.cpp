#include "dropped_files.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace ternmq::web {
namespace {

std::string name_in(const std::string& path) { return path.substr(path.find_last_of("/\\") + 1); }

}  // namespace

DroppedFiles::DroppedFiles(std::span<const std::string> words) {
  for (; words.size() >= 4; words = words.subspan(4)) {
    by_name_[words[0]] = {words[1], words[2], !words[3].empty()};
  }
}

std::expected<std::string, std::string> DroppedFiles::read(const std::string& path) {
  const auto found = by_name_.find(name_in(path));
  if (found == by_name_.end()) {
    return std::unexpected("no file of that name has been added to the page");
  }
  std::string& read_as = found->second.read_as;
  if (!read_as.empty() && read_as != path) {
    return std::unexpected(fmt::format("{} has the same name, and the page cannot tell them apart", quote(read_as)));
  }
  read_as = path;
  return found->second.content;
}

// Folders are unknown, so list every file that has not been read yet.
std::expected<std::vector<std::string>, std::string> DroppedFiles::list(const std::string& /*path*/) {
  std::vector<std::string> names;
  for (const auto& [name, file] : by_name_) {
    if (file.read_as.empty()) {
      names.push_back(name);
    }
  }
  return names;
}

bool DroppedFiles::has_intermediate(const config::File& authorities) {
  return std::ranges::any_of(by_name_, [&](const auto& it) {
    return it.second.has_intermediate && authorities.content.contains(it.second.content);
  });
}

std::string DroppedFiles::key_in(const config::File& file) {
  const std::vector<std::string> keys = blocks_in(file, "PRIVATE KEY");
  return keys.empty() ? "" : keys.front();
}

std::vector<std::string> DroppedFiles::blocks_in(const config::File& file, std::string_view label) {
  const std::string begin = fmt::format("-----BEGIN {}-----\n", label);
  const std::string end = fmt::format("-----END {}-----\n", label);
  const std::string& pem = by_name_[name_in(file.path)].pem;
  std::vector<std::string> blocks;
  for (std::size_t at = pem.find(begin); at != std::string::npos; at = pem.find(begin, at + 1)) {
    blocks.push_back(pem.substr(at, pem.find(end, at) + end.size() - at));
  }
  return blocks;
}

}  // namespace ternmq::web
