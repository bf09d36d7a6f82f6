// All that the shards need of storage.
#pragma once
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "platform/machine.hpp"
#include "platform/records.hpp"

namespace ternmq {

// Numbers one shard's batches, from 1.
using Mark = std::uint64_t;

// None changes anything. Each sees all records that were submitted before it or with it, unless it asks for less.
namespace query {

// Some of an owner's entries that are not in flight.
struct Range {
  record::OwnerId owner = 0;
  record::EntryId after = 0;
  record::EntryId last = 0;
  static auto fields(auto& it) { return std::tie(it.owner, it.after, it.last); }
};

// Gives the first of them, each as a `Body` and an `Entry`.
struct Page {
  // A body with more than this in pieces comes without them, and is the page's last.
  static constexpr std::uint32_t piece_bytes_max = mib;

  Range range;
  bool is_short = false;  // So little is queued that it need not wait behind other pages. The worker is not told.
  static auto fields(auto& it) { return std::tie(it.range); }
};

// Gives the next few `Piece` records of a queued message.
struct Pieces {
  record::MessageId message = 0;
  std::uint32_t offset = 0;
  static auto fields(auto& it) { return std::tie(it.message, it.offset); }
};

// Gives an `Entry` for some that expired before `now`. `StoreReply::next` is the earliest expiry among the rest, or 0.
struct Expired {
  Range range;
  StoredTime now = 0;
  static auto fields(auto& it) { return std::tie(it.range, it.now); }
};

// Gives the log's records with from <= at < to, in its order, for a bounded amount of work, so perhaps none.
// `StoreReply::next` is the cursor to go on from, or 0 at the log's end.
struct History {
  std::string filter;
  StoredTime from = 0;
  StoredTime to = 0;
  std::uint64_t cursor = 0;  // 0 to begin. It comes from a client, so it may be any number.
};

// Copies the store, telemetry included, as it is when the backup begins. One runs at a time. Each reply's `records` is
// the next chunk, for `storage::BackupReceiver`, and `next` is the id to go on with, or 0 after the last. A reply that
// has failed ends the backup, and its `records` may say why, as text. So does a minute without a query.
struct Backup {
  static constexpr std::size_t chunk_bytes_max = 260 * kib;

  std::uint64_t id = 0;  // 0 to begin.
  bool ends = false;     // Gives it up.
};

}  // namespace query

struct StoreQuery {
  std::uint64_t token = 0;  // Comes back in the reply.
  std::variant<query::Page, query::Pieces, query::Expired, query::History, query::Backup> what;
  std::uint64_t sees_up_to = UINT64_MAX;  // It need not wait for the journal past this many bytes.
};

// Every query gets one. Its records come from the worker, so the shard checks them.
struct StoreReply {
  std::uint64_t token = 0;
  bool failed = false;  // It may be asked again later.
  Buffer records;
  std::uint64_t next = 0;
  std::uint64_t damaged_bytes = 0;  // Of the telemetry log, which were skipped.
};

// Its buffers belong to no pool.
struct StoreBatch {
  ShardIndex shard = 0;
  Mark mark = 0;
  bool is_awaited = false;  // If not, it may wait a few milliseconds for company, and its shard need not be woken.
  Buffer state;
  Buffer readings;
  std::vector<StoreQuery> queries;
  RunTime submitted_at = never;
};

enum class StoreHealth : std::uint8_t {
  well,
  behind,   // Much is waiting to be written or applied. Publishers that add to it are held.
  full,     // Only a reserve is left. New messages and sessions are refused, and batches are still written.
  failing,  // The disk or the worker does not work. The same is refused, and batches may wait.
};

// All that was stored, as whole records in chunks of any size. `Session` and `Group` records come first, by id. Then
// come `Subscribe`, `Will`, `Received`, `Backlog` and `Retain` records, and a `Body` and `Entry` records for what is in
// flight, in each owner's order. Last are the unrouted `Message` records in the journal's order, each followed by its
// `Given` records.
struct StoredState {
  std::vector<Buffer> chunks;
  std::uint64_t highest_id = 0;  // Of any owner, message or entry that there ever was.
};

struct StoreFigures {
  std::uint64_t total_bytes = 0;
  std::uint64_t free_bytes = 0;
  std::uint64_t journal_bytes = 0;  // All that was ever written.
  std::uint64_t unapplied_bytes = 0;
  std::uint64_t alarms = 0;  // Reports of damage since the start.
  // The most that the store may take: its part of the disk, or less if others have left less.
  std::uint64_t capacity_bytes = 0;
  // What sessions, queues and retained messages take: the database's pages in use, and the records that were submitted
  // and are not in them yet. It rises with `submit`, and falls within about two seconds.
  std::uint64_t state_bytes = 0;
  // The largest message that there is room for now, in the journal and in the database at once.
  std::uint64_t message_bytes_max = 0;
};

// Shared by all shards. No call blocks. The store wakes a shard when an awaited batch of its has become durable or a
// reply is there, and when it may no longer be behind.
class Store : Pinned {
 public:
  virtual ~Store() = default;

  // Once, before the shards start.
  virtual StoredState take_state() = 0;

  // Batches become durable in the order of these calls, over all shards. None is ever given up.
  virtual void submit(std::unique_ptr<StoreBatch> batch) = 0;
  [[nodiscard]] virtual Mark durable_mark(ShardIndex shard) const = 0;
  // Null if there is none.
  virtual std::unique_ptr<StoreReply> take_reply(ShardIndex shard) = 0;
  [[nodiscard]] virtual StoreHealth health() = 0;
  // When the oldest work that is not done was submitted. An idle store may say up to two seconds ago.
  [[nodiscard]] virtual RunTime waiting_since() const = 0;
  // Cheap enough to ask for each message.
  [[nodiscard]] virtual StoreFigures figures() const = 0;
};

}  // namespace ternmq
