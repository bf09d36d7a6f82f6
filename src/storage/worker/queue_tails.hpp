// The spilled tails of queues, which no shard has in memory. The cost depends on their bytes, not on how many owners.
#pragma once
#include <functional>

#include "storage/worker/queue_heads.hpp"
#include "storage/worker/releases.hpp"
#include "storage/worker/runs.hpp"

namespace ternmq::storage::worker {

// New entries gather in memory, and are written together as a run. Removing one only raises its owner's floor. A run
// keeps a reference to each entry's message until the run is rewritten without that entry.
class QueueTails : Pinned {
 public:
  // Goes through one owner's entries.
  struct Cursor {
    record::OwnerId owner = 0;
    record::EntryId after = 0;
    Runs::Position position = 0;  // No earlier run has a later entry.
    std::uint64_t version = 0;
    std::uint64_t runs_read = 0;
    std::optional<Runs::Reader> reader;
  };
  // Gets the entry, and whether it also takes over the run's reference to the message.
  using Taker = std::function<void(const record::Enqueue&, bool)>;

  QueueTails(Sql& sql, Releases& releases, std::size_t memory_bytes);

  void open();
  void set_slice(std::uint64_t bytes);
  void write_out();
  [[nodiscard]] std::size_t waiting_bytes() const { return waiting_.size() * packed_entry_bytes; }

  [[nodiscard]] const QueueHeads& heads() const { return heads_; }
  // False if its id is not above that of its owner's last entry.
  [[nodiscard]] bool add(const record::Enqueue& entry);
  // Removes the entry if it is here, with any earlier ones if a fetch has returned it.
  void take(EntryKey key, const Taker& taker);
  void end(record::OwnerId owner);

  // Valid until the next call. Null at the end.
  const record::Enqueue* next(Cursor& cursor);
  void note_fetched(EntryKey key);
  [[nodiscard]] bool may_expire(record::OwnerId owner) const;

  // At startup, given all owners that exist. Ends the queues of other owners, which have ended or were lost to damage.
  void visit_sums(std::span<const record::OwnerId> owners, const std::function<void(const record::Backlog&)>& visit);

  [[nodiscard]] bool must_sweep() const;
  [[nodiscard]] bool has_garbage() const;
  [[nodiscard]] bool has_estimate() const;
  // Returns the work that it did, in entries.
  std::size_t sweep_some();
  // Counts the garbage of one run that has only an estimate of it.
  void recount_one();

 private:
  static constexpr std::size_t packed_entry_bytes = 8;

  struct Waiting {
    EntryKey key;
    std::uint32_t detail = 0;
  };
  // The fields that consecutive entries often share.
  struct Detail {
    record::Enqueue entry;
    std::string subscription_ids;
  };

  // Tells whether an entry is still queued. Entries come grouped by owner, so it caches the last owner's floor.
  class Liveness {
   public:
    Liveness(const QueueHeads& heads, bool has_garbage) : heads_(heads), has_garbage_(has_garbage) {}
    [[nodiscard]] bool is_queued(EntryKey key);

   private:
    const QueueHeads& heads_;
    bool has_garbage_;
    EntryKey floor_{0, UINT64_MAX};
  };

  [[nodiscard]] const record::Enqueue* next_in_runs(Cursor& cursor, const QueueHead& head);
  void take_out_of_order(QueueHead& head, record::EntryId id, const Taker& taker);
  void sort_by_owner();
  void write_run();
  void merge_newest();
  // Merges the runs from `first` to `last` into one at position `last`, without their garbage.
  std::size_t rewrite(Runs::Position first, Runs::Position last);
  [[nodiscard]] std::optional<Runs::Position> most_garbage() const;
  [[nodiscard]] bool is_run_due() const;
  [[nodiscard]] bool is_snapshot_due() const;

  Sql& sql_;
  Releases& releases_;
  std::size_t memory_bytes_;
  std::size_t run_bytes_ = 0;
  Runs runs_;
  QueueHeads heads_{sql_};
  std::vector<Waiting> waiting_;
  std::vector<Waiting> sorted_;  // Scratch space for the sort.
  std::vector<Detail> details_;
  std::size_t detail_bytes_ = 0;
  bool has_ended_queue_ = false;  // A queue has ended since the last run was written.
  Runs::Position next_position_ = 1;
  Runs::Position in_snapshot_ = 0;  // The heads in the log count the runs up to this.
  Runs::Position in_next_snapshot_ = 0;
  std::array<std::uint64_t, 3> stored_state_{};
  std::uint64_t version_ = 1;  // Rises when runs are replaced.
  Cursor front_;
  Cursor out_of_order_;
};

}  // namespace ternmq::storage::worker
