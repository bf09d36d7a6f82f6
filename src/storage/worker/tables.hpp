// The database's tables, and what each of the journal's records does to them.
#pragma once
#include "storage/worker/queues.hpp"
#include "storage/worker_protocol.hpp"

namespace ternmq::storage::worker {

class Tables : Pinned {
 public:
  Tables(Sql& sql, std::size_t memory_bytes, const std::uint64_t& wal_written_bytes)
      : sql_(sql), queues_(sql, memory_bytes / 6), memory_bytes_(memory_bytes), wal_written_bytes_(wal_written_bytes) {}

  protocol::Progress open(bool is_new);
  // A transaction then changes pages of at most twice this size, and those of one more record.
  void set_slice(std::uint64_t bytes);
  // Returns how many bytes it took before the transaction had had its slice: one record at least.
  std::size_t apply(Bytes records);
  void sweep();
  // So that a statement sees all that was applied.
  void write_out() { queues_.write_out(); }
  void commit(const protocol::Progress& progress);
  // Only after a commit.
  void checkpoint(std::uint32_t vacuum_pages);
  void verify();
  [[nodiscard]] protocol::Usage usage(std::size_t taken_bytes = 0);

  [[nodiscard]] std::uint64_t highest_id() const { return highest_id_; }

 private:
  // Changed pages that have not reached the WAL are in the cache.
  [[nodiscard]] bool must_commit() const {
    return wal_written_bytes_ - wal_written_before_ + cache_bytes_ > std::min<std::uint64_t>(slice_, 64 * mib);
  }
  void begin_next_transaction();

  template <typename... Records>
  [[nodiscard]] bool apply_one_of(const record::Raw& raw);

  void apply(const record::Piece& piece, Bytes body);
  void apply(const record::Session& session, Bytes body);
  void apply(const record::Left& left, Bytes body);
  void apply(const record::Group& group, Bytes body);
  void apply(const record::End& end, Bytes body);
  void apply(const record::Subscribe& subscribe, Bytes body);
  void apply(const record::Unsubscribe& unsubscribe, Bytes body);
  void apply(const record::Scanned& scanned, Bytes body);
  void apply(const record::Will& will, Bytes body);
  void apply(const record::WillGone& gone, Bytes body);
  void apply(const record::Message& message, Bytes body);
  void apply(const record::Routed& routed, Bytes body);
  void apply(const record::Enqueue& entry, Bytes body);
  void apply(const record::Claim& claim, Bytes body);
  void apply(const record::Received& received, Bytes body);
  void apply(const record::Completed& completed, Bytes body);
  void apply(const record::Retain& retain, Bytes body);
  void apply(const record::Unretain& unretain, Bytes body);
  template <typename Change>
  void apply(const Change& change, Bytes /*body*/) {
    queues_.change(change);
  }

  // The key of the content's pieces, or 0 if it has none. Nothing if they were lost.
  [[nodiscard]] std::optional<std::uint64_t> take_pieces(const record::Content& content);
  void drop_pieces(std::optional<std::uint64_t> key);
  void note_id(std::uint64_t id) { highest_id_ = std::max(highest_id_, id); }

  Sql& sql_;
  Queues queues_;
  std::size_t memory_bytes_;
  const std::uint64_t& wal_written_bytes_;
  std::uint64_t wal_written_before_ = 0;  // This transaction.
  std::uint64_t slice_ = 0;
  std::uint64_t cache_bytes_ = 0;
  std::uint64_t highest_id_ = 0;
  std::uint64_t open_pieces_ = 0;  // The key of those that still lack their record, and their size.
  std::uint64_t open_size_ = 0;
};

}  // namespace ternmq::storage::worker
