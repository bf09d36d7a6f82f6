// Plain tar archives, which GRUB reads as a file system.
#pragma once
#include <optional>
#include <vector>

#include "storage/volume/volume.hpp"

namespace ternmq::storage::tar {

inline constexpr std::size_t header_bytes = 512;

struct Member {
  std::string_view name;
  std::uint64_t size = 0;

  // From its header's start to the next one's.
  [[nodiscard]] std::uint64_t whole_bytes() const { return header_bytes + round_up(size, header_bytes); }
};

// The result points into `header`. Nothing at the archive's end.
[[nodiscard]] std::optional<Member> read_header(Bytes header);
// Empty if it is not there.
[[nodiscard]] Bytes find(Bytes archive, std::string_view name);

[[nodiscard]] std::vector<std::uint8_t> make_header(Member member);

}  // namespace ternmq::storage::tar
