// Writes the shards' batches to the journal with group commit: batches that arrive during one flush share the next.
#pragma once
#include "base/containers/ring_queue.hpp"
#include "storage/journal/engine_state.hpp"
#include "storage/journal/frames.hpp"

namespace ternmq::storage {

class Committer : Pinned {
 public:
  Committer(const EngineDeps& deps, EngineState& engine_state, FrameFile journal)
      : host_(deps.host), log_(deps.log), engine_state_(engine_state), journal_(journal) {}

  // With `is_closing`, it writes at once: no group-commit or retry delay.
  [[nodiscard]] RunTime step(bool is_closing = false);

 private:
  void take_batches(RunTime now);
  void gather();
  // False if the frame has no room for all of them.
  bool take_records(Buffer& from, std::vector<std::uint8_t>& to);
  void encode_frame();
  [[nodiscard]] std::uint64_t unapplied_bytes() const;
  [[nodiscard]] bool write_frame(bool has_room);
  void complete();

  Host& host_;
  LogSink& log_;
  EngineState& engine_state_;
  FrameFile journal_;
  RingQueue<std::unique_ptr<StoreBatch>> waiting_;
  std::size_t awaited_ = 0;   // How many of those a shard is waiting for.
  std::size_t gathered_ = 0;  // How many at the front have all their records gathered.
  std::uint64_t gathered_bytes_ = 0;
  std::vector<std::uint8_t> state_;
  std::vector<std::uint8_t> readings_;
  std::vector<std::uint8_t> frame_;  // Empty once it is durable.
  bool is_of_large_message_ = false;
  RunTime write_by_ = never;
  RunTime seal_at_ = never;
  RunTime try_again_at_;
};

}  // namespace ternmq::storage
