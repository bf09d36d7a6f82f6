// Reads the tables, and emits what they hold as records.
#pragma once
#include "storage/worker/channel.hpp"
#include "storage/worker/queue_tails.hpp"
#include "storage/worker/retained_log.hpp"

namespace ternmq::storage::worker {

class Answers : Pinned {
 public:
  Answers(Sql& sql, QueueTails& tails, RetainedLog& retained, Channel& channel)
      : sql_(sql), tails_(tails), retained_(retained), channel_(channel) {}

  // Emits the whole state, in the order that StoredState describes.
  void load();
  void answer(const query::Page& page);
  void answer(const query::Pieces& pieces);
  protocol::Scan answer(const query::Expired& expired);

 private:
  // Reports damage if the bytes are not a valid T.
  template <typename T>
  T decode(Bytes bytes);
  [[nodiscard]] bool exists(record::OwnerId owner);
  // Visits the range's unsent entries in order, from the table and the tails, while `visit` returns true. `visit` also
  // gets the number of runs read so far.
  template <typename Visit>
  void for_each_waiting(const query::Range& range, bool with_tails, Visit visit);
  // Returns their ids, in order.
  std::vector<record::OwnerId> load_owners();
  void load_entries();
  void load_retained();
  void load_unrouted();
  // Emits the pieces that start in `part`.
  void emit_pieces(std::uint64_t key, Span part = {0, UINT32_MAX});
  // Emits the record with the message's content, and before it the pieces, unless they exceed `piece_bytes_max`.
  template <typename Record>
  void emit_with_message(record::MessageId id, Record record, std::uint32_t piece_bytes_max = UINT32_MAX);

  Sql& sql_;
  QueueTails& tails_;
  RetainedLog& retained_;
  Channel& channel_;
};

}  // namespace ternmq::storage::worker
