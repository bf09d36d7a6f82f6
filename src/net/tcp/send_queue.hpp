// The bytes that a connection has yet to get acknowledged, in the buffers that they came in.
#pragma once
#include <algorithm>
#include <array>

#include "base/buffer.hpp"
#include "base/containers/ring_queue.hpp"
#include "net/wire/sequence.hpp"

namespace ternmq::net {

class SendQueue {
 public:
  static constexpr std::size_t pieces_max = 32;  // In one frame.
  using Pieces = std::array<Bytes, pieces_max>;

  SendQueue(BlockPool* pool, Seq start) : chunks_(pool), end_(start) {}

  [[nodiscard]] bool empty() const { return chunks_.empty(); }
  [[nodiscard]] Seq end() const { return end_; }
  [[nodiscard]] std::size_t memory_bytes() const { return memory_bytes_; }

  void push(Buffer bytes) {
    end_ = end_ + bytes.size();
    memory_bytes_ += bytes.capacity();
    chunks_.push_back({std::move(bytes), end_});
  }

  void release_before(Seq acknowledged) {
    while (!chunks_.empty() && chunks_.front().end <= acknowledged) {
      memory_bytes_ -= chunks_.pop_front().bytes.capacity();
    }
  }

  // How many bytes from here on fit into one frame's pieces.
  [[nodiscard]] std::uint32_t reach(Seq from) const {
    if (chunks_.size() <= pieces_max) {
      return end_ - from;
    }
    return chunks_[std::min(index_of(from) + pieces_max, chunks_.size()) - 1].end - from;
  }

  // The range must be within reach.
  [[nodiscard]] std::span<const Bytes> gather(SeqRange range, Pieces& pieces) const {
    std::size_t count = 0;
    for (std::size_t index = index_of(range.begin); !range.empty(); ++index) {
      const Bytes rest = chunks_[index].bytes.bytes().last(chunks_[index].end - range.begin);
      pieces[count] = rest.first(std::min<std::size_t>(rest.size(), range.size()));
      range.begin = range.begin + pieces[count++].size();
    }
    return {pieces.data(), count};
  }

  void rebind(BlockPool* pool) {
    chunks_.rebind(pool);
    for (std::size_t index = 0; index < chunks_.size(); ++index) {
      chunks_[index].bytes.rebind(nullptr);  // They have the handler's block sizes, which our pool would not reuse.
    }
  }

 private:
  struct Chunk {
    Buffer bytes;
    Seq end;
  };

  [[nodiscard]] std::size_t index_of(Seq seq) const {
    return chunks_.partition_point([&](const Chunk& chunk) { return chunk.end <= seq; });
  }

  RingQueue<Chunk> chunks_;
  std::size_t memory_bytes_ = 0;
  Seq end_;
};

}  // namespace ternmq::net
