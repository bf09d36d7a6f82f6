#include "sim/simulated_disk.hpp"

#include <algorithm>
#include <utility>

#include "base/assert.hpp"

namespace ternmq::test {
namespace {

using storage::block_bytes;

constexpr std::uint8_t noise = 0xA7;

}  // namespace

void SimulatedDisk::check(std::uint64_t offset, std::size_t size) const {
  TERNMQ_ASSERT(offset % shape.sector_bytes == 0 && size % shape.sector_bytes == 0 && offset + size <= shape.bytes);
}

// Copies of a disk share the blocks that neither has changed.
void SimulatedDisk::put(Blocks& blocks, std::uint64_t offset, Bytes bytes) {
  for (std::size_t size = 0; !bytes.empty(); offset += size, bytes = bytes.subspan(size)) {
    size = std::min(bytes.size(), block_bytes - offset % block_bytes);
    std::shared_ptr<Block>& block = blocks[offset / block_bytes];
    if (block == nullptr) {
      block = std::make_shared<Block>();
      block->fill(noise);
    } else if (block.use_count() > 1) {
      block = std::make_shared<Block>(*block);
    }
    copy_bytes(&(*block)[offset % block_bytes], bytes.first(size));
  }
}

storage::Outcome<> SimulatedDisk::read_once(std::uint64_t offset, MutableBytes out) {
  if (fails_now() || failing_reads != 0) {
    failing_reads -= std::min<std::uint64_t>(failing_reads, 1);
    return storage::fail("cannot read: Input/output error");
  }
  check(offset, out.size());
  read_bytes += out.size();
  for (std::size_t size = 0; !out.empty(); offset += size, out = out.subspan(size)) {
    size = std::min(out.size(), block_bytes - offset % block_bytes);
    if (const auto block = visible_.find(offset / block_bytes); block != visible_.end()) {
      copy_bytes(out.data(), Bytes(*block->second).subspan(offset % block_bytes, size));
    } else {
      std::memset(out.data(), noise, size);
    }
  }
  return {};
}

storage::Outcome<> SimulatedDisk::write_once(std::uint64_t offset, Bytes bytes) {
  if (fails_now()) {
    return storage::fail("cannot write: Input/output error");
  }
  check(offset, bytes.size());
  ++writes;
  put(visible_, offset, bytes);
  cached_.push_back({offset, {bytes.begin(), bytes.end()}});
  if (after_write) {
    after_write();
  }
  return {};
}

storage::Outcome<> SimulatedDisk::flush() {
  const bool fails = fails_now() || flushes_fail;
  for (const Write& write : std::exchange(cached_, {})) {
    if (!fails) {
      put(durable_, write.offset, write.bytes);
    }
  }
  return fails ? storage::fail("the disk reports an I/O error") : storage::Outcome<>{};
}

std::unique_ptr<SimulatedDisk> SimulatedDisk::after(Cut cut, std::mt19937& random) const {
  auto disk = std::make_unique<SimulatedDisk>(shape);
  disk->wall_clock = wall_clock;
  disk->durable_ = durable_;
  for (const Write& write : cached_) {
    const std::size_t sectors = write.bytes.size() / shape.sector_bytes;
    const std::size_t in_order = &write == &cached_.back() && sectors != 0 ? random() % sectors : sectors;
    // Some writes arrive whole or not at all, as most do.
    const std::size_t share = std::array{0U, 50U, 100U}[random() % 3];
    for (std::size_t sector = 0; sector < sectors && cut != Cut::clean; ++sector) {
      if (cut == Cut::torn ? sector < in_order : random() % 100 < share) {
        const std::size_t at = sector * shape.sector_bytes;
        put(disk->durable_, write.offset + at, Bytes(write.bytes).subspan(at, shape.sector_bytes));
      }
    }
  }
  disk->visible_ = disk->durable_;
  return disk;
}

std::unique_ptr<SimulatedDisk> SimulatedDisk::with_its_cache() const {
  auto disk = std::make_unique<SimulatedDisk>(shape);
  std::tie(disk->wall_clock, disk->visible_, disk->durable_, disk->cached_) =
      std::tie(wall_clock, visible_, durable_, cached_);
  return disk;
}

void SimulatedDisk::flip_bit(std::uint64_t offset) {
  const std::array<std::uint8_t, 1> flipped{
      static_cast<std::uint8_t>((*visible_.at(offset / block_bytes))[offset % block_bytes] ^ 2)};
  put(visible_, offset, flipped);
  put(durable_, offset, flipped);
}

std::vector<std::uint64_t> SimulatedDisk::find(std::string_view text) const {
  std::vector<std::uint64_t> places;
  for (const auto& [number, block] : visible_) {
    if (const std::size_t at = to_text(*block).find(text); at != std::string_view::npos) {
      places.push_back(number * block_bytes + at);
    }
  }
  return places;
}

}  // namespace ternmq::test
