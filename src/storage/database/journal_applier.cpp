#include "storage/database/journal_applier.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ternmq::storage {
namespace {

using std::chrono::seconds;

constexpr std::uint64_t step_bytes = mib;
// The longer a transaction, the more messages come and go without reaching a table.
constexpr std::uint64_t transaction_bytes = 8 * mib;
constexpr seconds transaction_time{1};
// These bound the recovery work at startup.
constexpr std::uint64_t wal_bytes_max = 3 * mib;
constexpr std::uint64_t unsettled_journal_bytes_max = 16 * mib;
constexpr seconds checkpoint_time{30};

// Rejects an absurd length, which would take for ever to scan. The factor allows for a compressing file system.
bool can_hold(Volume& volume, Span log) { return log.size() / 4 <= volume.room().total_bytes; }

Outcome<> check_length(Volume& volume, FileName log, Span known) {
  const Span whole{known.begin, std::max(known.end, volume.span(log).end)};
  return can_hold(volume, whole)
             ? Outcome<>{}
             : fail(fmt::format("its file {} claims a length of {}, which is impossible; restore a backup",
                                name_of(log), to_size_text(whole.size())));
}

}  // namespace

JournalApplier::JournalApplier(const EngineDeps& deps, EngineState& engine_state, const Manifest& manifest,
                               RoomBudget& room, Alarm& alarm)
    : database(deps, room),
      history({deps.volume, FileName::telemetry, manifest.salt}),
      deps_(deps),
      engine_state_(engine_state),
      manifest_(manifest),
      room_(room),
      alarm_(alarm),
      reader_({deps.volume, FileName::journal, manifest.salt}) {}

Outcome<> JournalApplier::open(bool is_new) {
  is_open_ = false;
  has_swept_ = false;
  pages_ = 0;
  committed_ = {};
  gathered_.clear();
  frames_.remove_if([](const GatheredFrame&) { return true; });
  lost_bytes_ = 0;
  const auto found = database.open(is_new);
  TERNMQ_TRY(found);
  committed_ = *found;
  if (knows_ends_ ? committed_.applied > engine_state_.journal_end.load()
                  : !can_hold(deps_.volume, {manifest_.journal_begin, committed_.applied})) {
    return fail("the database worker is ahead of the journal", Fault::Cause::worker);
  }
  lost_bytes_ = is_new ? 0 : manifest_.journal_begin - std::min(manifest_.journal_begin, committed_.applied);
  changed_at_ = applied_ = std::max(committed_.applied, manifest_.journal_begin);
  within_ = applied_ == committed_.applied ? committed_.within : 0;
  if (!knows_ends_) {
    const Span known_history{manifest_.history_begin, manifest_.history_reached};
    TERNMQ_TRY(check_length(deps_.volume, FileName::telemetry, known_history));
    TERNMQ_TRY(history.open(known_history));
    TERNMQ_TRY(check_length(deps_.volume, FileName::journal,
                            {manifest_.journal_begin, std::max(manifest_.journal_reached, history.source())}));
    TERNMQ_TRY(find_journal_end());
    counted_ = engine_state_.journal_end.load();
    knows_ends_ = true;
  }
  TERNMQ_TRY(database.apply({}));
  engine_state_.database_bytes.store(database.usage().bytes());
  history.skip_to(std::max(committed_.readings_from, manifest_.journal_begin));
  read_ = std::min(applied_, history.source());
  engine_state_.applied.store(applied_);
  committed_at_ = checkpointed_at_ = deps_.host.now().run;
  is_open_ = true;
  return {};
}

// Each frame is flushed before the next is begun, so only the last can be torn. A bad one before it is damage.
Outcome<> JournalApplier::find_journal_end() {
  std::uint64_t position = std::max({applied_, manifest_.journal_reached, history.source()});
  std::uint64_t last = position;
  for (const std::uint64_t end = deps_.volume.span(FileName::journal).end;;) {
    const auto frame = reader_.find(position, end);
    TERNMQ_TRY(frame);
    if (!*frame) {
      break;
    }
    last = (*frame)->head.position;
    position = (*frame)->head.next;
  }
  if (within_ != 0 && position == applied_) {  // That frame is partly applied, so its position must not be reused.
    last = position += block_bytes;
  }
  reader_.forget();
  engine_state_.journal_end.store(position);
  return deps_.volume.write_again(FileName::journal, {last, position});  // It may not have reached the disk.
}

void JournalApplier::note_lost(Span span) {
  lost_bytes_ += span.size();
  alarm_.raise(fmt::format("{} of the journal, from position {}, are damaged; the changes in them are lost",
                           to_size_text(span.size()), span.begin));
}

Outcome<> JournalApplier::gather() {
  const std::uint64_t end = engine_state_.journal_end.load();
  const Duration segment_time_max = seconds{deps_.config.telemetry.retention_s} / 16;
  for (const std::uint64_t goal = std::min(end, read_ + step_bytes);
       read_ < goal && gathered_.size() + frame_body_bytes_max <= protocol::payload_bytes_max;) {
    const auto found = reader_.find(read_, end);
    TERNMQ_TRY(found);
    if (const Span skipped{read_, *found ? (*found)->head.position : end}; !skipped.empty()) {
      note_lost(skipped);
    }
    if (!*found) {
      read_ = end;
      break;
    }
    const Frame& frame = **found;
    TERNMQ_TRY(history.add(frame, segment_time_max));
    const std::size_t done = frame.head.position == applied_ ? within_ : 0;
    if (frame.head.position >= applied_ && done < frame.state.size()) {
      const Bytes rest = frame.state.subspan(done);
      gathered_.insert(gathered_.end(), rest.begin(), rest.end());
      frames_.push_back({frame.head.position, done, frame.state.size()});
      changed_at_ = frame.head.next;
    }
    read_ = frame.head.next;
  }
  return {};
}

void JournalApplier::note_applied(std::size_t bytes) {
  gathered_.erase(gathered_.begin(), gathered_.begin() + static_cast<std::ptrdiff_t>(bytes));
  std::uint64_t arrived_bytes = 0;
  while (!frames_.empty() && frames_.front().done + bytes >= frames_.front().size) {
    const GatheredFrame frame = frames_.pop_front();
    bytes -= frame.size - frame.done;
    arrived_bytes += frame.position >= counted_ ? frame.size : 0;
  }
  if (!frames_.empty()) {
    applied_ = frames_.front().position;
    within_ = static_cast<std::uint32_t>(frames_.front().done += bytes);
  } else if (read_ > applied_) {
    applied_ = read_;
    within_ = 0;
  }
  counted_ = std::max(counted_, applied_);
  engine_state_.database_bytes.store(database.usage().bytes());
  engine_state_.pending_state_bytes.fetch_sub(arrived_bytes);
  engine_state_.applied.store(applied_);
}

Outcome<> JournalApplier::apply_some() {
  if (gathered_.empty()) {
    TERNMQ_TRY(gather());
  }
  if (!gathered_.empty()) {
    TERNMQ_TRY(database.apply(gathered_));
  }
  note_applied(gathered_.empty() ? 0 : database.usage().taken_bytes);
  return {};
}

Outcome<> JournalApplier::apply_all() {
  for (const std::uint64_t end = engine_state_.journal_end.load(); read() < end;) {
    room_.count();
    TERNMQ_TRY(apply_some());
    if (is_commit_due({})) {
      TERNMQ_TRY(commit());
    }
    if (database.wal_bytes() >= std::min(wal_bytes_max, room_.slice_bytes())) {
      TERNMQ_TRY(checkpoint());
    }
  }
  return {};
}

Outcome<> JournalApplier::sweep_some(protocol::Sweep sweep) {
  const protocol::Usage& usage = database.usage();
  if ((is_sweep_due(sweep.needs_room) || (sweep.recounts && usage.has_estimate)) && !usage.must_commit) {
    has_swept_ = true;
    TERNMQ_TRY(database.sweep(sweep));
  }
  return {};
}

Outcome<> JournalApplier::drop_staged_bodies() {
  Buffer drop_all;
  record::append(drop_all, record::DropStaged{});
  return database.apply(drop_all.bytes());
}

protocol::Progress JournalApplier::progress() const {
  return {applied_, std::min(applied_, history.has_pending() ? history.pending_from() : read_), within_};
}

bool JournalApplier::is_commit_due(RunTime now) const {
  return database.usage().must_commit || applied_ - committed_.applied >= transaction_bytes ||
         ((changed_at_ > committed_.applied || has_swept_) && now >= committed_at_ + transaction_time);
}

bool JournalApplier::is_checkpoint_due(RunTime now, bool is_short_of_room) const {
  const std::uint64_t unsettled = applied_ - std::min(applied_, checkpointed_.readings_from);
  const bool has_waited = now >= checkpointed_at_ + (is_short_of_room ? transaction_time : checkpoint_time);
  return pages_ == 0 || database.wal_bytes() >= std::min(wal_bytes_max, room_.slice_bytes()) ||
         unsettled >= std::min(unsettled_journal_bytes_max, room_.slice_bytes()) || (unsettled != 0 && has_waited);
}

Outcome<> JournalApplier::commit() {
  if (const protocol::Progress now = progress(); now != committed_ || has_swept_ || database.usage().must_commit) {
    TERNMQ_TRY(database.commit(now));
    engine_state_.database_bytes.store(database.usage().bytes());
    committed_ = now;
    has_swept_ = false;
  }
  committed_at_ = deps_.host.now().run;
  return {};
}

Outcome<> JournalApplier::checkpoint(std::uint32_t vacuum_pages) {
  TERNMQ_TRY(history.write_pending());
  TERNMQ_TRY(commit());
  pages_ = 0;
  TERNMQ_TRY(database.checkpoint(vacuum_pages));
  pages_ = database.usage().pages;
  checkpointed_ = committed_;
  checkpointed_at_ = committed_at_;
  return {};
}

Outcome<bool> JournalApplier::answer(StoreQuery& query, StoreReply& reply) {
  if (const auto* const page = std::get_if<query::Page>(&query.what)) {
    TERNMQ_TRY(database.answer(*page, reply));
    return true;
  }
  if (const auto* const pieces = std::get_if<query::Pieces>(&query.what)) {
    TERNMQ_TRY(database.answer(*pieces, reply));
    return true;
  }
  if (auto* const expired = std::get_if<query::Expired>(&query.what)) {
    return database.answer(*expired, reply);
  }
  query::Telemetry retained = *std::get_if<query::Telemetry>(&query.what);
  const StoredTime now = deps_.host.now().stored();
  retained.from =
      std::max(retained.from, now - std::min(now, StoredTime{deps_.config.telemetry.retention_s} * 1'000'000));
  reply = {};  // An earlier try may have failed halfway.
  TERNMQ_TRY(history.answer(retained, reply));
  return true;
}

}  // namespace ternmq::storage
