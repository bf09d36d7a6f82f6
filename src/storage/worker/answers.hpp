// Reads the tables, and emits what they hold as records.
#pragma once
#include "storage/worker/channel.hpp"
#include "storage/worker/sql.hpp"

namespace ternmq::storage::worker {

class Answers : Pinned {
 public:
  Answers(Sql& sql, Channel& channel) : sql_(sql), channel_(channel) {}

  // As StoredState has it.
  void load();
  void answer(const query::Page& page);
  protocol::Scan answer(const query::Expired& expired);

 private:
  // Fails for what is not one.
  template <typename T>
  T decode(Bytes bytes);
  [[nodiscard]] bool exists(record::OwnerId owner);
  void load_owners();
  void load_entries();
  void load_retained();
  void load_unrouted();
  void emit_pieces(std::uint64_t key);
  template <typename Record>
  void emit_with_message(record::MessageId id, Record record);

  Sql& sql_;
  Channel& channel_;
};

}  // namespace ternmq::storage::worker
