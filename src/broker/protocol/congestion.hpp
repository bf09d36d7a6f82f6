// Holds publishers while storage is behind, or while the channel to another shard is full.
#pragma once
#include <vector>

#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class FlowControl;
class JournalWriter;
class ShardChannel;
struct ShardContext;

class Congestion : Pinned {
 public:
  Congestion(ShardContext& context, FlowControl& flow_control, JournalWriter& journal, ShardChannel& channel)
      : context_(context), flow_control_(flow_control), journal_(journal), channel_(channel) {}

  void hold_if_congested(Connection& connection, bool adds_to_disk);
  // Whether this message is too small to hold its publisher for. If so, it is counted against a small allowance.
  [[nodiscard]] bool exempts(const Connection& connection, const MessageView& message, std::uint64_t records);
  void on_shard_message(ShardIndex from, const msg::FeedsSlowDisk& feeds);

  // Releases the publishers whose congestion is over.
  void release_cleared();
  [[nodiscard]] bool has_work() const;

 private:
  void release_all(std::vector<ConnectionId>& held);

  ShardContext& context_;
  FlowControl& flow_control_;
  JournalWriter& journal_;
  ShardChannel& channel_;
  std::vector<ConnectionId> held_by_channel_;
  std::vector<ConnectionId> held_by_disk_;
  std::uint64_t exempt_bytes_ = 0;
};

}  // namespace ternmq::broker
