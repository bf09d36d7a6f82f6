// The database's tables, and what each of the journal's records does to them.
#pragma once
#include "storage/database/worker_protocol.hpp"
#include "storage/worker/queues.hpp"
#include "storage/worker/retained_log.hpp"
#include "storage/worker/vfs.hpp"

namespace ternmq::storage::worker {

class Tables : Pinned {
 public:
  Tables(Sql& sql, Vfs& vfs, std::size_t memory_bytes) : sql_(sql), vfs_(vfs), memory_bytes_(memory_bytes) {}

  protocol::Progress open(bool is_new);
  // A transaction then changes at most twice this many bytes of pages, plus the pages of one record.
  void set_slice(std::uint64_t bytes);
  // Returns how many bytes it applied: at least one record. It stops early at the work limit of a call, or when the
  // transaction must be committed.
  std::size_t apply(Bytes records);
  void sweep(protocol::Sweep sweep);
  // So that a statement sees all that was applied.
  void write_out() { queues_.write_out(); }
  [[nodiscard]] QueueTails& tails() { return tails_; }
  [[nodiscard]] RetainedLog& retained() { return retained_; }
  void commit(const protocol::Progress& progress);
  // Only after a commit.
  void checkpoint(std::uint32_t vacuum_pages);
  void verify();
  [[nodiscard]] protocol::Usage usage(std::size_t taken_bytes = 0);

  [[nodiscard]] std::uint64_t highest_id() const { return std::max(highest_id_, queues_.highest_appended()); }

 private:
  // The cache counts, since it may hold dirty pages that are not in the WAL yet. A long commit also delays fetches.
  [[nodiscard]] bool must_commit() const {
    return vfs_.wal_written_bytes - wal_written_before_ + cache_bytes_ > std::min<std::uint64_t>(slice_, 64 * mib) ||
           changed_bytes() - changed_before_ > 4 * mib;
  }
  [[nodiscard]] std::uint64_t changed_bytes() const { return sql_.bound_bytes() + queues_.deleted_bytes(); }
  void begin_next_transaction();
  [[nodiscard]] bool is_worth_rebuilding();
  [[nodiscard]] bool must_sweep() const {
    return queues_.must_sweep() || pieces_.must_sweep() || retained_.must_sweep() || tails_.must_sweep();
  }
  // Returns the work that it did, or 0 if there is none.
  std::size_t sweep_some(bool needs_room);

  template <typename... Records>
  [[nodiscard]] bool apply_one_of(const record::Raw& raw);

  void apply(const record::Piece& piece, Bytes body);
  void apply(const record::StagedPiece& staged, Bytes body);
  void apply(const record::UseStaged& use, Bytes body);
  void apply(const record::DropStaged& drop, Bytes body);
  void apply(const record::Session& session, Bytes body);
  void apply(const record::Disconnected& left, Bytes body);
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
  void apply(const record::Append& append, Bytes body);
  void apply(const record::TransferFromGroup& claim, Bytes body);
  void apply(const record::Received& received, Bytes body);
  void apply(const record::Completed& completed, Bytes body);
  void apply(const record::Retain& retain, Bytes body);
  void apply(const record::Unretain& unretain, Bytes body);
  template <typename Change>
  void apply(const Change& change, Bytes /*body*/) {
    queues_.change(change);
  }

  void note_id(std::uint64_t id) { highest_id_ = std::max(highest_id_, id); }

  Sql& sql_;
  Vfs& vfs_;
  std::size_t memory_bytes_;
  PieceTable pieces_{sql_};
  Releases releases_{sql_, memory_bytes_ / 24};
  QueueTails tails_{sql_, releases_, memory_bytes_};
  Queues queues_{sql_, pieces_, releases_, tails_, memory_bytes_ / 6};
  RetainedLog retained_{sql_, pieces_, vfs_.random};
  std::size_t work_ = 0;                  // In this call.
  std::uint64_t wal_written_before_ = 0;  // These two as of this transaction's start.
  std::uint64_t changed_before_ = 0;
  std::uint64_t slice_ = 0;
  std::uint64_t cache_bytes_ = 0;
  std::uint64_t highest_id_ = 0;
};

}  // namespace ternmq::storage::worker
