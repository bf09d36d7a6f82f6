// One of the database's two files, which the broker reads and writes in whole blocks.
#pragma once
#include <vector>

#include "storage/worker/channel.hpp"

namespace ternmq::storage::worker {

// Each request costs a context switch, so adjacent reads and writes are combined.
class RemoteFile : Pinned {
 public:
  RemoteFile(Channel& channel, FileName name) : channel_(channel), name_(name) {}

  [[nodiscard]] bool read(std::uint64_t offset, MutableBytes out);
  [[nodiscard]] bool write(std::uint64_t offset, Bytes bytes);
  // Sends the buffered writes to the broker.
  [[nodiscard]] bool push();
  [[nodiscard]] bool flush() { return push() && channel_.ask({protocol::Opcode::flush, name_}); }
  // The file's allocated size, which is at least what was written.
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
