// The task that does everything except write the journal: it feeds and supervises the worker, answers queries, makes
// backups, frees disk space, and scrubs.
#pragma once
#include <map>

#include "base/containers/ring_queue.hpp"
#include "storage/database/backup_stream.hpp"
#include "storage/database/recovery.hpp"
#include "storage/database/scrubber.hpp"

namespace ternmq::storage {

class Maintenance : Pinned {
 public:
  Maintenance(const EngineDeps& deps, EngineState& engine_state, const Manifest& manifest, Alarm& alarm);

  [[nodiscard]] Outcome<StoredState> start();
  [[nodiscard]] RunTime step();
  void close();
  void check_everything();

 private:
  // Whether there is more to do at once.
  [[nodiscard]] Outcome<bool> work(RunTime now);
  [[nodiscard]] Outcome<> reopen();
  using QueryQueue = RingQueue<std::unique_ptr<PendingQuery>>;

  // Fetches are kept apart from other queries, and short fetches from long ones.
  [[nodiscard]] QueryQueue& queue_for(const StoreQuery& asked);
  [[nodiscard]] Outcome<> answer_fetches();
  [[nodiscard]] Outcome<> answer_some(QueryQueue& query_queue);
  [[nodiscard]] Outcome<> answer_one(QueryQueue& query_queue, RunTime now);
  void note_progress(RunTime now);
  void take_ready_queries(std::uint64_t journal_position, RunTime now);
  void reply(std::unique_ptr<PendingQuery> asked);
  void on_fault(const Fault& fault, RunTime now);
  [[nodiscard]] Outcome<> checkpoint(std::uint32_t vacuum_pages = 0);
  [[nodiscard]] Outcome<> update_manifest(const Manifest& wanted);
  // Returns whether a full pass has ended.
  [[nodiscard]] Outcome<bool> scrub(RunTime now);

  // These are in maintenance_room.cpp.

  // Free space beyond the reserve. A negative value is a shortfall.
  struct Spare {
    std::int64_t on_disk = 0;
    std::int64_t with_free_pages = 0;
    std::int64_t at_most = 0;  // If all expendable data were deleted too.
  };
  [[nodiscard]] Spare spare() const;
  // The space that should stay free for writes in flight.
  [[nodiscard]] std::int64_t margin_bytes() const;
  // True early enough that garbage is collected before any expendable data is deleted.
  [[nodiscard]] bool needs_room() const { return spare().with_free_pages < 2 * margin_bytes(); }
  void refresh_room();
  void publish_room();
  // Each returns whether it made progress.
  [[nodiscard]] Outcome<bool> make_room();
  [[nodiscard]] Outcome<bool> delete_expendable(std::uint64_t missing_bytes);
  [[nodiscard]] bool make_room_after_fault();
  [[nodiscard]] Outcome<bool> drop_backup(FileName file);
  [[nodiscard]] Outcome<bool> shorten_history(std::uint64_t missing_bytes, std::uint64_t bytes_min);
  [[nodiscard]] Outcome<bool> expire_history(std::uint64_t bytes_max);
  [[nodiscard]] Outcome<bool> release_journal_before(std::uint64_t position);
  [[nodiscard]] Outcome<> release_journal();
  [[nodiscard]] std::uint32_t pages_to_vacuum() const;
  [[nodiscard]] std::uint64_t history_bytes_max() const;
  // Only backups need the journal before this.
  [[nodiscard]] std::uint64_t settled_position() const;
  [[nodiscard]] std::uint64_t kept_journal_bytes() const;
  [[nodiscard]] std::uint64_t kept_journal_bytes_max() const;

  // These are in maintenance_backups.cpp.

  [[nodiscard]] bool is_backup_due(RunTime now) const;
  // The file that the newest backup is not in.
  [[nodiscard]] FileName next_backup_file() const;
  [[nodiscard]] BackupHead head_of_checkpoint() const;
  [[nodiscard]] Outcome<> begin_backup(RunTime now);
  [[nodiscard]] Outcome<> continue_backup(int steps);
  [[nodiscard]] Outcome<> send_backup(const query::Backup& query, StoreReply& reply, RunTime now);
  // The reason is empty if the whole backup was sent.
  void end_sending(std::string_view reason);

  const EngineDeps& deps_;
  Volume& volume_ = deps_.volume;
  EngineState& engine_state_;
  Manifest manifest_;
  Alarm& alarm_;
  RoomBudget room_{volume_, deps_.config.storage};
  JournalApplier applier_{deps_, engine_state_, manifest_, room_, alarm_};
  Recovery recovery_{deps_, manifest_, applier_, alarm_};
  Scrubber scrubber_{volume_, manifest_.salt};
  std::multimap<std::uint64_t, std::unique_ptr<PendingQuery>> awaiting_journal_;  // By the position that they wait for.
  QueryQueue fetches_;  // Clients wait for these, so they go first.
  QueryQueue short_fetches_;
  QueryQueue other_queries_;
  struct {
    RunTime at;
    std::uint64_t journal_end = 0;
  } lag_sample_;  // A sample of the journal's end, for measuring lag. It is renewed once applied.
  bool is_shrinking_ = false;
  bool has_trimmed_wal_ = false;  // Since the last checkpoint.

  std::vector<Backup> backups_;  // The complete ones, newest first.
  std::optional<BackupRun> backup_run_;
  Duration longest_backup_step_{};
  RunTime backup_at_;
  RunTime backup_not_before_;
  bool wants_backup_ = false;
  bool lacks_room_for_backup_ = false;

  std::optional<BackupSender> sender_;
  std::uint64_t sending_id_ = 0;
  RunTime sending_ends_at_;
  std::string why_sending_ended_;

  RunTime housekeeping_at_;
  RunTime scrub_at_;
  RunTime reopen_at_;
  RingQueue<RunTime> restarts_;  // Of the last minute.
  bool is_damaged_ = false;
  std::string last_fault_;
  ThrottledLog warnings_{deps_.log};
  RunTime history_warning_at_;
};

}  // namespace ternmq::storage
