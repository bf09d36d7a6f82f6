// Stops a shard cleanly: takes no more messages, delivers those it has taken, then says goodbye.
#pragma once
#include "broker/ipc/shard_messages.hpp"
#include "broker/model/part.hpp"

namespace ternmq::broker {

class Shutdown : public Part {
 public:
  using Part::Part;

  void begin();
  void on_shard_message(ShardIndex /*from*/, const msg::Stopping& /*stopping*/) { ++shards_stopping_; }
  // Once a turn.
  void advance();

  [[nodiscard]] bool has_begun() const { return give_up_at_ != never; }
  [[nodiscard]] bool is_complete() const { return is_complete_; }
  [[nodiscard]] RunTime next_deadline() const { return next_look_at_; }

 private:
  RunTime give_up_at_ = never;
  RunTime next_look_at_ = never;
  std::uint32_t shards_stopping_ = 0;
  bool is_complete_ = false;
};

}  // namespace ternmq::broker
