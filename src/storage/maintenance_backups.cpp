// The maintenance task's backups: the two local ones, and the one that is being streamed out.
#include "base/text.hpp"
#include "storage/maintenance.hpp"

namespace ternmq::storage {

using namespace std::chrono_literals;

bool Maintenance::is_backup_due(RunTime now) const {
  if (deps_.config.storage.backup_interval_s == 0 || now < backup_not_before_) {
    return false;
  }
  if (wants_backup_ || backups_.empty() || backups_.front().head.applied < manifest_.journal_begin) {
    return true;
  }
  const protocol::Usage& usage = applier_.database.usage();
  const auto is_far_larger = [&](const Backup& it) {
    return it.head.pages > 2 * (std::uint64_t{usage.pages} + segment_bytes / block_bytes);
  };
  if (!usage.must_sweep && !is_shrinking_ && std::ranges::any_of(backups_, is_far_larger)) {
    return true;
  }
  const std::uint64_t since = backups_.front().head.applied;
  return (now >= backup_at_ && applier_.changed_at() > since) ||
         applier_.applied() - since > std::max(segment_bytes, kept_journal_bytes_max() / 3);
}

FileName Maintenance::next_backup_file() const {
  return !backups_.empty() && backups_.front().file == FileName::backup_a ? FileName::backup_b : FileName::backup_a;
}

BackupHead Maintenance::head_of_checkpoint() const {
  return {.serial = 1,
          .salt = manifest_.salt,
          .applied = applier_.checkpointed().applied,
          .made_at = deps_.host.now().stored(),
          .pages = applier_.pages()};
}

Outcome<> Maintenance::begin_backup(RunTime now) {
  TERNMQ_TRY(checkpoint());
  Backup backup{next_backup_file(), head_of_checkpoint()};
  backup.head.serial += backups_.empty() ? 0 : backups_.front().head.serial;
  const std::uint64_t bytes = std::uint64_t{backup.head.pages} * block_bytes;
  // Require a margin, or the backup would soon be deleted to free space.
  if (std::cmp_greater(bytes + segment_bytes,
                       spare().on_disk - margin_bytes() + static_cast<std::int64_t>(room_.size_of(backup.file)))) {
    if (!std::exchange(lacks_room_for_backup_, true)) {
      deps_.log.print(LogLevel::warning, "storage: there is no room for a backup of {}", to_size_text(bytes));
    }
    backup_not_before_ = now + 1min;
    return {};
  }
  lacks_room_for_backup_ = false;
  backups_.resize(std::min<std::size_t>(backups_.size(), 1));
  backup_not_before_ = now + 1s;  // Delays the retry if it fails.
  TERNMQ_TRY(invalidate_backup(volume_, backup.file));
  backup_run_.emplace(volume_, backup);
  longest_backup_step_ = {};
  return {};
}

Outcome<> Maintenance::continue_backup(int steps) {
  const RunTime start = deps_.host.now().run;
  bool is_whole = false;
  for (; steps > 0 && !is_whole; --steps) {
    TERNMQ_TRY(take(backup_run_->step(), is_whole));
  }
  longest_backup_step_ = std::max(longest_backup_step_, deps_.host.now().run - start);
  if (is_whole) {
    const Backup backup = backup_run_->backup();
    backup_run_.reset();
    wants_backup_ = false;
    backups_.insert(backups_.begin(), backup);
    backup_not_before_ = {};
    backup_at_ = start + std::chrono::seconds{deps_.config.storage.backup_interval_s};
    deps_.log.print(LogLevel::info, "storage: made a backup of {}; its longest step took {} us",
                    to_size_text(std::uint64_t{backup.head.pages} * block_bytes), longest_backup_step_ / 1us);
  }
  return {};
}

Outcome<> Maintenance::send_backup(const query::Backup& query, StoreReply& reply, RunTime now) {
  const auto refuse = [&](std::string_view why) {
    reply = {.failed = true};
    reply.records.append(to_bytes(why));
    return Outcome<>{};
  };
  if (query.id == 0 && !query.ends) {
    if (sender_) {
      return refuse("another backup is being sent; try again when it has ended");
    }
    TERNMQ_TRY(checkpoint());
    BackupHead head = head_of_checkpoint();
    head.history_begin = applier_.history.span().begin;
    head.history_end = applier_.history.span().end;
    sender_.emplace(volume_, head);
    // A random id, so that nobody else can guess it and take a chunk from the receiver.
    deps_.host.fill_random({reinterpret_cast<std::uint8_t*>(&sending_id_), sizeof(sending_id_)});
    sending_id_ |= 1;
    deps_.log.print(LogLevel::notice, "storage: sending a backup");
  } else if (query.id != sending_id_ || query.id == 0) {
    return refuse("there is no such backup; begin it again");
  } else if (!sender_) {
    return refuse("the backup has ended: " + why_sending_ended_);
  } else if (query.ends) {
    end_sending("its receiver cancelled it");
    return {};
  }
  sending_ends_at_ = now + 1min;
  const auto is_last = sender_->next_chunk(reply.records);
  if (!is_last) {
    end_sending(is_last.error().text);
    // Only damage is a fault of the store. Other errors just fail the backup.
    return is_last.error().cause == Fault::Cause::damaged ? Outcome<>(std::unexpected(is_last.error()))
                                                          : refuse(is_last.error().text);
  }
  reply.next = *is_last ? 0 : sending_id_;
  if (*is_last) {
    end_sending({});
  }
  return {};
}

void Maintenance::end_sending(std::string_view reason) {
  if (!sender_) {
    return;
  }
  sender_.reset();
  why_sending_ended_ = reason.empty() ? "all of it was sent" : reason;
  std::ignore = volume_.keep(FileName::preserved, {});  // If this fails, the next start deletes it.
  if (reason.empty()) {
    deps_.log.print(LogLevel::notice, "storage: the backup was sent");
  } else {
    deps_.log.print(LogLevel::warning, "storage: sending the backup failed: {}", reason);
  }
}

}  // namespace ternmq::storage
