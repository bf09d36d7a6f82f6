// All that the shards need of storage.
#pragma once
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "platform/machine.hpp"
#include "platform/records.hpp"

namespace ternmq {

// The sequence number of a batch. Each shard counts from 1.
using BatchSeq = std::uint64_t;

// Queries are read-only. Each sees all records submitted before it or in the same batch, unless `sees_up_to` asks for
// less.
namespace query {

// Some of an owner's entries that are not in flight.
struct Range {
  record::OwnerId owner = 0;
  record::EntryId after = 0;
  record::EntryId last = 0;
  static auto fields(auto& it) { return std::tie(it.owner, it.after, it.last); }
};

// Returns the first entries of the range, each as a `Body` and an `Entry`.
struct Page {
  // A body with more than this many bytes in pieces is returned without its pieces, and ends the page.
  static constexpr std::uint32_t piece_bytes_max = mib;

  Range range;
  bool is_short = false;  // The queue is short, so this page may go ahead of others. Not sent to the worker.
  static auto fields(auto& it) { return std::tie(it.range); }
};

// Returns the next few `Piece` records of a queued message.
struct Pieces {
  record::MessageId message = 0;
  std::uint32_t offset = 0;
  static auto fields(auto& it) { return std::tie(it.message, it.offset); }
};

// Returns an `Entry` for some of the entries that expired before `now`. `StoreReply::next` is the earliest expiry among
// the rest, or 0.
struct Expired {
  Range range;
  StoredTime now = 0;
  static auto fields(auto& it) { return std::tie(it.range, it.now); }
};

// Returns the telemetry records with from <= at < to, in log order. The work per query is bounded, so a reply may have
// none. `StoreReply::next` is the cursor to continue from, or 0 at the end of the log.
struct Telemetry {
  std::string filter;
  StoredTime from = 0;
  StoredTime to = 0;
  std::uint64_t cursor = 0;  // 0 to begin. It comes from a client, so it may be any number.
};

// Copies the store, telemetry included, as it is when the backup begins. One runs at a time. Each reply's `records` is
// the next chunk, for `storage::BackupReceiver`, and `next` is the id to continue with, or 0 after the last chunk. A
// failed reply ends the backup, and its `records` may say why, as text. A minute without a query also ends it.
struct Backup {
  static constexpr std::size_t chunk_bytes_max = 260 * kib;

  std::uint64_t id = 0;  // 0 to begin.
  bool ends = false;     // Cancels the backup.
};

}  // namespace query

struct StoreQuery {
  std::uint64_t token = 0;  // Comes back in the reply.
  std::variant<query::Page, query::Pieces, query::Expired, query::Telemetry, query::Backup> what;
  std::uint64_t sees_up_to = UINT64_MAX;  // Only this many bytes of the journal need to be applied first.
};

// Every query gets one reply. Its records come from the untrusted worker, so the shard validates them.
struct StoreReply {
  std::uint64_t token = 0;
  bool failed = false;  // The query may be retried later.
  Buffer records;
  std::uint64_t next = 0;
  std::uint64_t damaged_bytes = 0;  // Bytes of the telemetry log that were skipped as damaged.
};

// Its buffers belong to no pool.
struct StoreBatch {
  ShardIndex shard = 0;
  BatchSeq mark = 0;
  bool is_awaited = false;  // If false, it may be delayed for group commit, and its shard need not be woken.
  Buffer state;
  Buffer readings;
  std::vector<StoreQuery> queries;
  RunTime submitted_at = never;
};

enum class StoreHealth : std::uint8_t {
  well,
  behind,   // Much is waiting to be written or applied. Publishers that add to it are held.
  full,     // Only a reserve is left. New messages and sessions are refused, and batches are still written.
  failing,  // The disk or the worker does not work. Refuses the same as `full`, and batches may wait.
};

// Everything that was stored, as whole records in chunks of any size. `Session` and `Group` records come first, by id.
// Then come `Subscribe`, `Will`, `Received`, `Backlog` and `Retain` records, and a `Body` and `Entry` records for what
// is in flight, in each owner's order. Last are the unrouted `Message` records in the journal's order, each followed by
// its `DeliveredTo` records.
struct StoredState {
  std::vector<Buffer> chunks;
  std::uint64_t highest_id = 0;  // The highest owner, message or entry id ever used.
};

struct StoreStats {
  std::uint64_t total_bytes = 0;
  std::uint64_t free_bytes = 0;
  std::uint64_t journal_bytes = 0;  // All that was ever written.
  std::uint64_t unapplied_bytes = 0;
  std::uint64_t alarms = 0;  // Reports of damage since the start.
  // The most that the store may use: its share of the disk, or less if other files have left less free.
  std::uint64_t capacity_bytes = 0;
  // What sessions, queues and retained messages take: the database's pages in use, and the records that were submitted
  // and are not in them yet. It rises with `submit`, and falls within about two seconds.
  std::uint64_t state_bytes = 0;
  // The largest message that there is room for now, in the journal and in the database at once.
  std::uint64_t message_bytes_max = 0;
};

// Shared by all shards. No call blocks. The store wakes a shard when one of its awaited batches becomes durable, when a
// reply is ready, and when the store may have caught up after being `behind`.
class Store : Pinned {
 public:
  virtual ~Store() = default;

  // Once, before the shards start.
  virtual StoredState take_state() = 0;

  // Batches become durable in the order of these calls, across all shards. A batch is never discarded.
  virtual void submit(std::unique_ptr<StoreBatch> batch) = 0;
  [[nodiscard]] virtual BatchSeq durable_batch(ShardIndex shard) const = 0;
  // Null if there is none.
  virtual std::unique_ptr<StoreReply> take_reply(ShardIndex shard) = 0;
  [[nodiscard]] virtual StoreHealth health() = 0;
  // When the oldest unfinished work was submitted. An idle store may report a time up to two seconds ago.
  [[nodiscard]] virtual RunTime waiting_since() const = 0;
  // Cheap enough to ask for each message.
  [[nodiscard]] virtual StoreStats stats() const = 0;
};

}  // namespace ternmq
