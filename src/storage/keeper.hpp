// The task that does all but write the journal: it feeds and watches the worker, answers queries, makes backups,
// gives room back, and scrubs.
#pragma once
#include "base/ring_queue.hpp"
#include "storage/recovery.hpp"
#include "storage/scrubber.hpp"

namespace ternmq::storage {

class Keeper : Pinned {
 public:
  Keeper(const Surroundings& surroundings, Board& board, const Control& control, Alarm& alarm);

  [[nodiscard]] Outcome<StoredState> start();
  [[nodiscard]] RunTime step();
  void close();
  void check_everything();

 private:
  // Whether there is more to do at once.
  [[nodiscard]] Outcome<bool> work(RunTime now);
  [[nodiscard]] Outcome<> reopen();
  [[nodiscard]] Outcome<> answer_one();
  void reply(const Asked& asked, std::unique_ptr<StoreReply> reply);
  void on_fault(const Fault& fault, RunTime now);

  [[nodiscard]] Outcome<> checkpoint();
  [[nodiscard]] Outcome<> release_journal();
  [[nodiscard]] Outcome<> expire_history();
  [[nodiscard]] Outcome<> change_control(const Control& wanted);
  void look_at_room();
  [[nodiscard]] std::uint64_t reserve_bytes() const;
  [[nodiscard]] std::uint64_t kept_journal_bytes_max() const;

  [[nodiscard]] bool is_backup_due(RunTime now) const;
  [[nodiscard]] Outcome<> begin_backup(RunTime now);
  [[nodiscard]] Outcome<> continue_backup();

  // Whether the round has ended.
  [[nodiscard]] Outcome<bool> scrub(RunTime now);

  const Surroundings& surroundings_;
  Board& board_;
  Control control_;
  Alarm& alarm_;
  Replica replica_{surroundings_, board_, control_, alarm_};
  Recovery recovery_{surroundings_, control_, replica_, alarm_};
  Scrubber scrubber_{surroundings_.volume, control_.salt};
  RingQueue<std::unique_ptr<Asked>> asked_;
  Room room_;

  std::vector<Backup> backups_;  // The whole ones, newest first.
  std::optional<BackupRun> backup_run_;
  Duration longest_backup_step_{};
  RunTime backup_at_;
  RunTime backup_not_before_;
  std::uint64_t steps_since_applying_ = 0;
  bool wants_backup_ = false;

  RunTime tidy_at_;
  RunTime scrub_at_;
  RunTime reopen_at_;
  RingQueue<RunTime> restarts_;  // Of the last minute.
  bool is_damaged_ = false;
  std::string last_fault_;
  ThrottledLog warnings_{surroundings_.log};
};

}  // namespace ternmq::storage
