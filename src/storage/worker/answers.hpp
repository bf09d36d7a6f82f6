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

  // As StoredState has it.
  void load();
  void answer(const query::Page& page);
  void answer(const query::Pieces& pieces);
  protocol::Scan answer(const query::Expired& expired);

 private:
  // Fails for what is not one.
  template <typename T>
  T decode(Bytes bytes);
  [[nodiscard]] bool exists(record::OwnerId owner);
  // In order, from the table and the tails, for as long as `visit` returns true. It also gets how many runs were read.
  template <typename Visit>
  void for_each_waiting(const query::Range& range, bool with_tails, Visit visit);
  // Returns their ids, in order.
  std::vector<record::OwnerId> load_owners();
  void load_entries();
  void load_retained();
  void load_unrouted();
  // Those that start in `part`.
  void emit_pieces(std::uint64_t key, Span part = {0, UINT32_MAX});
  // With its pieces, unless they have more than so many bytes.
  template <typename Record>
  void emit_with_message(record::MessageId id, Record record, std::uint32_t piece_bytes_max = UINT32_MAX);

  Sql& sql_;
  QueueTails& tails_;
  RetainedLog& retained_;
  Channel& channel_;
};

}  // namespace ternmq::storage::worker
