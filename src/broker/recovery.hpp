// Rebuilds a shard's state from what was stored, before any client logs in.
#pragma once
#include <array>
#include <memory>

#include "broker/ipc/shard_messages.hpp"
#include "broker/model/part.hpp"

namespace ternmq::broker {

// Each shard reads all records and takes its own. Once all have, each finishes routing the messages that the last
// run left half done. Once all have done that too, the first shard records it, and clients may come.
class Recovery : public Part {
 public:
  explicit Recovery(Core& core);
  ~Recovery();

  // Only the first call does anything.
  void start();
  [[nodiscard]] bool is_done() const { return work_ == nullptr; }

  void on_shard_message(ShardIndex from, const msg::Restored& restored);

 private:
  class Work;

  void announce(std::uint8_t stage);

  std::unique_ptr<Work> work_;
  bool has_started_ = false;
  std::array<std::uint32_t, 2> shards_past_{};  // By stage.
};

}  // namespace ternmq::broker
