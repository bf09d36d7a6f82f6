#include "storage/worker/remote_file.hpp"

#include <algorithm>

namespace ternmq::storage::worker {
namespace {

using protocol::Opcode;

constexpr std::size_t transfer_bytes_max = 256 * kib;

}  // namespace

bool RemoteFile::fetch(std::uint64_t block_start) {
  // Read-ahead doubles while reads are sequential. A page in the WAL spans two blocks.
  const std::uint64_t held_end = fetched_at_ + fetched_.size();
  const bool follows = block_start >= held_end && block_start <= held_end + fetched_.size() / 2;
  const std::size_t wanted =
      std::clamp(follows ? 2 * fetched_.size() : 0, (name_ == FileName::wal ? 2 : 1) * block_bytes, transfer_bytes_max);
  fetched_.clear();
  if (!channel_.ask({Opcode::read, name_, block_start, static_cast<std::uint32_t>(wanted)})) {
    return false;
  }
  fetched_.assign(channel_.payload().begin(), channel_.payload().end());
  fetched_at_ = block_start;
  return !fetched_.empty();
}

bool RemoteFile::read(std::uint64_t offset, MutableBytes out) {
  if (offset < round_up(written_at_ + written_.size(), block_bytes) && offset + out.size() > written_at_ && !push()) {
    return false;
  }
  while (!out.empty()) {
    if ((offset < fetched_at_ || offset >= fetched_at_ + fetched_.size()) && !fetch(offset - offset % block_bytes)) {
      return false;
    }
    const Bytes held = Bytes(fetched_).subspan(offset - fetched_at_);
    const std::size_t size = std::min(held.size(), out.size());
    copy_bytes(out.data(), held.first(size));
    out = out.subspan(size);
    offset += size;
  }
  return true;
}

bool RemoteFile::write(std::uint64_t offset, Bytes bytes) {
  if (written_.empty() || offset != written_at_ + written_.size() || written_.size() >= transfer_bytes_max) {
    std::vector<std::uint8_t> start(offset % block_bytes);
    if (!push() || !read(offset - start.size(), start)) {
      return false;
    }
    written_at_ = offset - start.size();
    written_.assign(start.begin(), start.end());
  }
  written_.insert(written_.end(), bytes.begin(), bytes.end());
  return true;
}

bool RemoteFile::push() {
  if (written_.empty()) {
    return true;
  }
  std::vector<std::uint8_t> blocks;
  blocks.swap(written_);
  const std::size_t size = blocks.size();
  blocks.resize(round_up(size, block_bytes));
  const bool is_sent = read(written_at_ + size, MutableBytes(blocks).subspan(size)) &&
                       channel_.ask({Opcode::write, name_, written_at_}, blocks);
  fetched_.clear();
  blocks.clear();
  written_.swap(blocks);
  return is_sent;
}

std::optional<std::uint64_t> RemoteFile::room() {
  return push() && channel_.ask({Opcode::size, name_}) ? protocol::decode<std::uint64_t>(channel_.payload())
                                                       : std::nullopt;
}

}  // namespace ternmq::storage::worker
