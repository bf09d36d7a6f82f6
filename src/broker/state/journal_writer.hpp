// A shard's end of the journal: it gathers records into batches, and learns when they are durable.
#pragma once
#include <memory>

#include "base/pinned.hpp"
#include "broker/model/connection.hpp"
#include "platform/packed_entries.hpp"

namespace ternmq::broker {

struct ShardContext;

class JournalWriter : Pinned {
 public:
  explicit JournalWriter(ShardContext& context);

  [[nodiscard]] bool is_on() const { return store_ != nullptr; }
  [[nodiscard]] StoreHealth health() const { return health_; }
  [[nodiscard]] bool accepts_writes() const { return health_ < StoreHealth::full; }
  // Whether storage has had work waiting for seconds. Being behind for a moment is normal at full load.
  [[nodiscard]] bool is_late() const;

  // A new id for an owner or a queue entry. A shard's ids increase.
  [[nodiscard]] std::uint64_t next_id() { return last_id_ += config::shards_max; }
  [[nodiscard]] StoredTime stored_time_of(RunTime time) const;
  [[nodiscard]] RunTime run_time_of(StoredTime time) const;

  template <typename Record>
  void write(const Record& record) {
    end_append();
    record::append(batch().state, record);
    ++records_written_;
  }
  // For a queue entry that is not kept in memory. Consecutive ones are packed into one record.
  void append(const record::Enqueue& entry);
  void write(const record::TelemetryRecord& reading) { record::append(batch().readings, reading); }
  void write(const record::TelemetryPiece& piece) { record::append(batch().readings, piece); }
  // Writes a large body's leading pieces. The record with the returned content must be written next. A nonzero `staged`
  // names a whole body that is already in the journal.
  [[nodiscard]] record::Content write_pieces(const MessageView& message, record::BodyId staged = 0);
  // Fills in the id and the content of `head`, and writes it. Its `Routed` record follows once the fan-out is over and
  // the `processed` barrier `routed_at` is confirmed.
  record::MessageId write_message(record::Message head, const MessageView& message, BarrierId routed_at,
                                  record::BodyId staged = 0);
  [[nodiscard]] std::uint64_t records_written() const { return records_written_; }

  // Sends a query to storage, and returns the token that its reply will carry. The query depends only on this shard's
  // batches up to `needs`, so it may run before storage has applied later ones.
  std::uint64_t ask(decltype(StoreQuery::what) what, BatchSeq needs = UINT64_MAX);

  // Returns the batch to wait for. Once that is durable, so is all that this shard has written, and all that other
  // shards wrote before sending the shard messages that it has read.
  [[nodiscard]] BatchSeq await() {
    batch().is_awaited = true;
    return next_batch_seq();
  }
  [[nodiscard]] BatchSeq next_batch_seq() const { return submitted_ + 1; }
  [[nodiscard]] bool is_durable(BatchSeq mark) const { return mark <= durable_; }

  void begin_turn() {
    health_ = store_ != nullptr ? store_->health() : StoreHealth::well;
    appended_in_turn_ = 0;
  }
  // Whether this turn has appended its limit of entries. Storage then counts as behind until the next turn, so that one
  // client's wide fan-outs do not delay the others.
  [[nodiscard]] bool is_turn_full() const { return appended_in_turn_ >= appended_in_turn_max; }
  // Returns whether more batches have become durable.
  [[nodiscard]] bool refresh_durable();
  void submit() {
    if (batch_ != nullptr) {
      submit_batch();
    }
  }
  // The last `processed` barrier that is confirmed.
  void note_processed(BarrierId barrier) { processed_ = barrier; }
  // Writes a `Routed` record for the messages that all their shards have handled.
  void write_routed();
  void end_turn() {
    write_routed();
    submit();
  }

 private:
  struct Unrouted {
    BarrierId barrier_id;
    std::uint32_t count;
  };

  // This shard's batches up to the given one lie within the journal's first `journal_bytes`.
  struct JournalPosition {
    BatchSeq mark = 0;
    std::uint64_t journal_bytes = 0;
  };

  static constexpr std::size_t appended_in_turn_max = 4096;

  void follow_applied();
  StoreBatch& batch() { return batch_ != nullptr ? *batch_ : open_batch(); }
  StoreBatch& open_batch();
  void end_append() {
    if (!appended_.bytes().empty()) {
      record::append(batch().state, record::Append{appended_.bytes()});
      appended_.start_over();
    }
  }
  void submit_batch();

  ShardContext& context_;
  Store* store_;
  std::unique_ptr<StoreBatch> batch_;
  BatchSeq submitted_ = 0;
  BatchSeq durable_ = 0;
  JournalPosition applied_;
  JournalPosition next_applied_;
  std::size_t appended_in_turn_ = 0;
  StoreHealth health_ = StoreHealth::well;
  std::uint64_t last_id_;
  record::MessageId last_message_ = last_id_;
  record::MessageId last_routed_ = last_id_;
  RingQueue<Unrouted> unrouted_;
  BarrierId processed_ = 0;
  std::uint64_t records_written_ = 0;
  std::uint64_t last_token_ = 0;
  record::EntryPacker appended_;
  Buffer body_;
  std::size_t last_state_bytes_ = 0;  // To presize the next batch's buffers.
  std::size_t last_readings_bytes_ = 0;
};

}  // namespace ternmq::broker
