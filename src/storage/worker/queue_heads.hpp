// An in-memory summary (a head) of each owner's entries in the runs: where they are, and their totals.
#pragma once
#include <algorithm>
#include <functional>
#include <vector>

#include "base/containers/hash_index.hpp"
#include "base/containers/slab.hpp"
#include "platform/records.hpp"
#include "storage/worker/sql.hpp"

namespace ternmq::storage::worker {

// Numbers a group of consecutive runs that together reach about full size. It is the high part of their positions.
using Generation = std::uint32_t;

struct QueueHead {
  QueueHead(Id<QueueHead> its_id, record::OwnerId its_owner) : id(its_id), sums{its_owner} {}

  // False positives occur only for a queue that spans more generations than there are bits.
  [[nodiscard]] bool may_be_in(Generation it) const { return (generations[it / 64 % 2] >> (it % 64) & 1U) != 0; }
  void add(const record::Enqueue& entry, Generation generation);
  void subtract(const record::Enqueue& entry);
  void clear();

  Id<QueueHead> id;
  record::Backlog sums;
  record::EntryId floor = 0;  // The entries up to this have left the queue, though a run may still have them.
  record::EntryId last = 0;
  record::EntryId fetched : 62 = 0;  // The last entry returned by a fetch. These three are not stored.
  record::EntryId is_changed : 1 = 0;
  record::EntryId has_owner : 1 = 0;
  Generation first_generation = 0;
  Generation last_generation = 0;
  std::array<std::uint64_t, 2> generations{};
};

// Heads are stored as a log, in which each owner's latest head wins. A snapshot writes all heads to that log. Adding an
// entry writes no head: startup recounts the entries in the runs that are newer than the last snapshot.
class QueueHeads : Pinned {
 public:
  explicit QueueHeads(Sql& sql) : sql_(sql) {}

  // `first_row` is where the last whole snapshot begins.
  void open(std::uint64_t first_row);
  [[nodiscard]] std::uint64_t first_row() const { return first_row_; }

  [[nodiscard]] QueueHead* find(record::OwnerId owner) const {
    return index_.find(hash_of(owner), [&](const QueueHead& it) { return it.sums.owner == owner; });
  }
  QueueHead& find_or_add(record::OwnerId owner);
  template <typename Visit>
  void for_each(Visit visit) {
    heads_.for_each(visit);
  }
  // Visits what `next` returns until that is null, in batches, prefetching each item's head into the CPU cache.
  template <typename Next, typename OwnerOf, typename Visit>
  void for_each_prefetched(Next next, OwnerOf owner_of, Visit visit) const {
    std::array<std::remove_cvref_t<decltype(*next())>, 32> batch{};
    for (std::size_t count = batch.size(); count == batch.size();) {
      count = 0;
      for (decltype(next()) item = nullptr; count < batch.size() && (item = next()) != nullptr; ++count) {
        index_.prefetch_entry(hash_of(std::invoke(owner_of, batch[count] = *item)));
      }
      for (const auto& item : std::span(batch).first(count)) {
        index_.prefetch_item(hash_of(std::invoke(owner_of, item)));
      }
      std::ranges::for_each(std::span(batch).first(count), visit);
    }
  }

  // Call after any change other than adding an entry.
  void note_changed(QueueHead& head);
  // Writes the changed heads, and forgets the empty ones. All entries that they count must already be in runs.
  void write_out();
  void forget_empty();

  [[nodiscard]] std::uint64_t snapshot_bytes() const { return heads_.size() * 32; }
  [[nodiscard]] std::uint64_t log_bytes() const { return log_bytes_; }
  [[nodiscard]] bool is_in_snapshot() const { return snapshot_row_ != 0; }
  void begin_snapshot();
  // Returns the work that it did, in heads.
  std::size_t continue_snapshot();

  [[nodiscard]] bool has_old_rows() const { return has_old_rows_; }
  void delete_old_row();

 private:
  static std::uint64_t hash_of(record::OwnerId owner) { return owner * 0x9E3779B97F4A7C15 >> 32; }
  void forget(QueueHead& head);
  void pack(const QueueHead& head);
  void end_row();

  Sql& sql_;
  Slab<QueueHead> heads_;
  HashIndex<QueueHead> index_;
  std::vector<QueueHead*> changed_;
  Buffer row_;
  record::OwnerId last_in_row_ = 0;
  std::uint64_t first_row_ = 0;
  std::uint64_t next_row_ = 0;
  std::uint64_t log_bytes_ = 0;
  std::uint64_t snapshot_row_ = 0;  // These three describe the snapshot in progress.
  std::uint64_t bytes_before_snapshot_ = 0;
  std::uint32_t next_slot_ = 0;
  bool has_old_rows_ = false;
};

}  // namespace ternmq::storage::worker
