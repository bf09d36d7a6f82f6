#include "storage/disk/tar.hpp"

#include <fmt/core.h>

#include <numeric>

#include "base/text.hpp"

namespace ternmq::storage::tar {
namespace {

// POSIX's ustar header.
constexpr std::size_t name_bytes = 100;
constexpr std::size_t mode_at = 100;
constexpr std::size_t size_at = 124;
constexpr std::size_t size_digits = 11;
constexpr std::size_t sum_at = 148;
constexpr std::size_t kind_at = 156;
constexpr std::size_t magic_at = 257;

}  // namespace

std::optional<Member> read_header(Bytes header) {
  const std::string_view text = to_text(header);
  if (text.size() < header_bytes || !text.substr(magic_at).starts_with("ustar")) {
    return std::nullopt;
  }
  const auto size = parse_number<std::uint64_t>(text.substr(size_at, size_digits), 8);
  return size ? std::optional{Member{text.substr(0, std::min(text.find('\0'), name_bytes)), *size}} : std::nullopt;
}

Bytes find(Bytes archive, std::string_view name) {
  for (auto member = read_header(archive); member && member->whole_bytes() <= archive.size();
       member = read_header(archive)) {
    if (member->name == name) {
      return archive.subspan(header_bytes, member->size);
    }
    archive = archive.subspan(member->whole_bytes());
  }
  return {};
}

std::vector<std::uint8_t> make_header(Member member) {
  std::vector<std::uint8_t> header(header_bytes);
  const auto put = [&](std::size_t at, std::string_view text) { copy_bytes(&header[at], to_bytes(text)); };
  put(0, member.name);
  put(mode_at, "0000600");
  put(size_at, fmt::format("{:011o}", member.size));
  put(sum_at, "        ");
  put(kind_at, "0");
  put(magic_at, "ustar");
  put(magic_at + 6, "00");
  put(sum_at, fmt::format("{:06o}{}", std::accumulate(header.begin(), header.end(), 0U), '\0'));
  return header;
}

}  // namespace ternmq::storage::tar
