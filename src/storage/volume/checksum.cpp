#include "storage/volume/checksum.hpp"

#include <fmt/core.h>
#include <zlib.h>

namespace ternmq::storage {

std::uint32_t crc_of(Bytes bytes, std::uint32_t before) {
  return bytes.empty() ? before : static_cast<std::uint32_t>(crc32_z(before, bytes.data(), bytes.size()));
}

void stamp(MutableBytes block, std::uint64_t number) {
  std::uint8_t* const crc_at = fields::write(&block[block.size() - stamp_bytes], static_cast<std::uint32_t>(number));
  fields::write(crc_at, crc_of({block.data(), crc_at}));
}

bool has_stamp(Bytes block, std::uint64_t number) {
  Bytes end = block.last(stamp_bytes);
  std::uint32_t its_number = 0;
  std::uint32_t crc = 0;
  return fields::read(end, its_number) && fields::read(end, crc) && its_number == static_cast<std::uint32_t>(number) &&
         crc == crc_of(block.first(block.size() - sizeof(crc)));
}

Fault other_version(std::string_view format, std::uint32_t found, std::uint32_t known) {
  return {fmt::format("it is a {} of version {}, and this ternmq reads up to version {}; use a newer ternmq", format,
                      found, known)};
}

}  // namespace ternmq::storage
