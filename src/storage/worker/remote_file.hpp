// One of the database's two files, which the broker reads and writes in whole blocks.
#pragma once
#include <vector>

#include "storage/worker/channel.hpp"

namespace ternmq::storage::worker {

// Each request is a change of process, so neighbouring reads and writes share one.
class RemoteFile : Pinned {
 public:
  RemoteFile(Channel& channel, FileName name) : channel_(channel), name_(name) {}

  [[nodiscard]] bool read(std::uint64_t offset, MutableBytes out);
  [[nodiscard]] bool write(std::uint64_t offset, Bytes bytes);
  // Hands the broker what was written.
  [[nodiscard]] bool push();
  [[nodiscard]] bool flush() { return push() && channel_.ask({protocol::Word::flush, name_}); }
  // At least the size of what was written.
  [[nodiscard]] std::optional<std::uint64_t> room();

 private:
  [[nodiscard]] bool fetch(std::uint64_t block_start);

  Channel& channel_;
  FileName name_;
  std::vector<std::uint8_t> fetched_;
  std::uint64_t fetched_at_ = 0;
  std::vector<std::uint8_t> written_;  // It starts a block, and may end inside one.
  std::uint64_t written_at_ = 0;
};

}  // namespace ternmq::storage::worker
