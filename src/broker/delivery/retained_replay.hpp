// Streams retained messages to a new subscription, page by page from each owner, at the client's pace.
#pragma once
#include "broker/ipc/shard_messages.hpp"
#include "broker/model/part.hpp"

namespace ternmq::broker {

// A scan runs beside live traffic, and never gives an older value after a newer one. It skips a topic whose newer
// message has come live, and a message so new that it will.
class RetainedReplay : public Part {
 public:
  using Part::Part;

  // The scan starts once the `known` ticket is confirmed.
  void add(Session& session, std::string_view filter, BarrierId ticket);
  // What is queued now is older than what the session's scans will find, so it goes first.
  static void wait_for_backlog(Session& session);
  // Once the last page is sent: asks for the next, or ends the session's scans.
  void advance(Session& session);
  void note_live(Session& session, const MessageView& message, bool is_queued);

  void on_shard_message(ShardIndex from, msg::ScanPage& page);

 private:
  [[nodiscard]] bool is_owed(const Session& session, const MessageView& message);
  void hand_out(Session& session, Delivery delivery);

  std::uint64_t last_serial_ = 0;
};

}  // namespace ternmq::broker
