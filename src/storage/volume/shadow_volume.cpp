#include "storage/volume/shadow_volume.hpp"

namespace ternmq::storage {

Outcome<> ShadowVolume::read(FileName file, std::uint64_t offset, MutableBytes out) {
  TERNMQ_TRY(real_.read(file, offset, out));
  const Blocks& blocks = blocks_of(file);
  for (auto block = blocks.lower_bound(offset); block != blocks.end() && block->first < offset + out.size(); ++block) {
    copy_bytes(&out[block->first - offset], block->second);
  }
  return {};
}

Outcome<> ShadowVolume::write(FileName file, std::uint64_t offset, Bytes bytes) {
  // Writes to the file `damaged` are discarded, since nothing reads it.
  for (std::size_t at = 0; at < bytes.size() && file != FileName::damaged; at += block_bytes) {
    const Bytes block = bytes.subspan(at, block_bytes);
    blocks_of(file)[offset + at].assign(block.begin(), block.end());
  }
  return {};
}

Span ShadowVolume::span(FileName file) {
  const Span real = real_.span(file);
  const Blocks& blocks = blocks_of(file);
  if (blocks.empty()) {
    return real;
  }
  const Span own{blocks.begin()->first, blocks.rbegin()->first + block_bytes};
  return real.empty() ? own : Span{std::min(real.begin, own.begin), std::max(real.end, own.end)};
}

}  // namespace ternmq::storage
