// An ISO image that is small enough to damage byte by byte.
#pragma once
#include <string>

#include "config/blob/blob_body.hpp"

namespace ternmq::test {

// The least that passes for a template: a descriptor, three directories, GRUB's script and a slot, a sector each.
inline std::string small_iso(const std::string& words) {
  constexpr std::size_t sector = 2048;
  const auto number = [](std::size_t value) {
    std::string big_endian;
    config::append_u32(big_endian, value);
    return std::string(big_endian.rbegin(), big_endian.rend()) + big_endian;
  };
  const auto entry = [&](const std::string& name, std::size_t at) {
    return std::string{static_cast<char>(33 + name.size()), 0} + number(at) + number(sector) + std::string(14, '\0') +
           static_cast<char>(name.size()) + name;
  };
  std::string image(22 * sector, '\0');
  const auto put = [&](std::size_t at, const std::string& bytes) { image.replace(at, bytes.size(), bytes); };
  put(16 * sector, "\1CD001");
  put(16 * sector + 80, number(22));
  put(16 * sector + 156, entry("/", 17));
  put(17 * sector, entry("BOOT", 18));
  put(18 * sector, entry("GRUB", 19) + entry("TERNMQ.CONFIG;1", 21));
  put(19 * sector, entry("GRUB.CFG;1", 20));
  put(20 * sector, "set command_line=\"" + words + "\"\n");
  return image;
}

}  // namespace ternmq::test
